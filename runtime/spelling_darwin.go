package runtime

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"
)

// trueSpelling takes letter case and Unicode form from the disk, and undoes the
// firmlinks of /System/Volumes/Data, as far as the path exists, so that paths
// compare as strings.
func trueSpelling(path string) string {
	if spelled, err := directoryPath(path); err == nil {
		return spelled
	}
	dir, name := filepath.Dir(path), filepath.Base(path)
	if dir == path {
		return path
	}
	dir = trueSpelling(dir)
	return filepath.Join(dir, storedName(dir, name))
}

// directoryPath asks the kernel, which for a file might name another of its hard links.
func directoryPath(path string) (string, error) {
	fd, err := unix.Open(path, unix.O_EVTONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd) //nolint:errcheck // opened only to ask
	buffer := new([unix.PathMax]byte)
	var pinner runtime.Pinner // the address travels as an integer
	pinner.Pin(buffer)
	defer pinner.Unpin()
	_, err = unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(buffer))))
	return unix.ByteSliceToString(buffer[:]), err
}

func storedName(dir, name string) string {
	if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
		return name
	}
	entries, _ := os.ReadDir(dir)
	if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == name }) {
		return name
	}
	for _, e := range entries {
		if strings.EqualFold(norm.NFD.String(e.Name()), norm.NFD.String(name)) {
			return e.Name()
		}
	}
	return name
}
