package workspace

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

var direntBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// readDir visits a directory's entries with no allocation or stat for each,
// until visit returns false.
func readDir(dir string, visit func(rawEntry) bool) error {
	fd, err := openDir(dir)
	if err != nil {
		return err
	}
	defer unix.Close(fd) //nolint:errcheck // only read
	return readEntries(fd, dir, visit)
}

func openDir(dir string) (int, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == unix.EINTR {
		return openDir(dir)
	} else if err != nil {
		return 0, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	return fd, nil
}

func readEntries(fd int, dir string, visit func(rawEntry) bool) error {
	buffer := direntBuffers.Get().(*[32 << 10]byte)
	defer direntBuffers.Put(buffer)
	for {
		n, err := unix.Getdents(fd, buffer[:])
		switch {
		case err == unix.EINTR:
			continue
		case err != nil:
			return &fs.PathError{Op: "list", Path: dir, Err: err}
		case n == 0:
			return nil
		}
		// struct linux_dirent64: inode, offset, record length, type, name.
		for records := buffer[:n]; len(records) > 0; {
			record := records[:binary.NativeEndian.Uint16(records[16:])]
			records = records[len(record):]
			name := record[19:]
			name = name[:bytes.IndexByte(name, 0)]
			if string(name) == "." || string(name) == ".." {
				continue
			}
			if !visit(rawEntry{name, direntMode(record[18], dir, name), binary.NativeEndian.Uint64(record)}) {
				return nil
			}
		}
	}
}

func direntMode(kind byte, dir string, name []byte) fs.FileMode {
	switch kind {
	case unix.DT_REG:
		return 0
	case unix.DT_DIR:
		return fs.ModeDir
	case unix.DT_LNK:
		return fs.ModeSymlink
	case unix.DT_SOCK:
		return fs.ModeSocket
	case unix.DT_UNKNOWN:
		info, err := os.Lstat(dir + separator + string(name))
		if err != nil {
			return fs.ModeDir // so that the walk tries it, and reports the failure
		}
		return info.Mode().Type()
	}
	return fs.ModeDevice
}
