//go:build unix

package runtime

import (
	"io/fs"
	"os"
	"syscall"
)

func identify(info fs.FileInfo) (device, inode uint64) {
	stat := info.Sys().(*syscall.Stat_t)
	return uint64(stat.Dev), stat.Ino //nolint:unconvert // Dev's type differs between systems.
}

func sameFile(a, b fs.FileInfo) bool { return os.SameFile(a, b) }

func ownedByCaller(path string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(path, &stat) == nil && int(stat.Uid) == syscall.Geteuid()
}
