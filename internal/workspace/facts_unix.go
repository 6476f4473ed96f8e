//go:build unix

package workspace

import "golang.org/x/sys/unix"

// longestDir leaves room below a folder for a name, and for an engine's prefix.
const longestDir = unix.PathMax * 2 / 3

// factsOf describes path itself, not a link's target. It is zero on failure.
func factsOf(path string) fileFacts {
	var st unix.Stat_t
	if unix.Lstat(path, &st) != nil {
		return fileFacts{}
	}
	return fileFacts{
		identity: identity{uint64(st.Dev), st.Ino}, //nolint:unconvert // Dev is narrower on some systems
		shared:   st.Mode&unix.S_IFMT == unix.S_IFREG && st.Nlink > 1,
	}
}
