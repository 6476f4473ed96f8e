package runtime

import (
	"io/fs"
	"os"
	"path/filepath"
)

// identify has nothing that a Linux guest could compare.
func identify(fs.FileInfo) (device, inode uint64) { return 0, 0 }

// sameFile knows only of regular files. To os.SameFile all pipes, consoles and
// the null device are one.
func sameFile(a, b fs.FileInfo) bool { return os.SameFile(a, b) && a.Mode().IsRegular() }

// trueSpelling expands short names and takes the letter case from the disk, as
// far as the path exists, so that paths compare as strings.
func trueSpelling(path string) string {
	if spelled, err := filepath.EvalSymlinks(path); err == nil {
		return spelled
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(trueSpelling(parent), filepath.Base(path))
	}
	return path
}

func ownedByCaller(string) bool { return true }
