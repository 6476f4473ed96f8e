// Package pathname compares clean paths as text, overlooking letter case where
// the system usually does.
package pathname

import (
	"os"
	"runtime"
	"slices"
	"strings"
)

// Same reports whether a and b name one path.
func Same(a, b string) bool {
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		return strings.EqualFold(a, b)
	}
	return a == b
}

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	if dir == "" || len(path) < len(dir) || !Same(path[:len(dir)], dir) {
		return false
	}
	return len(path) == len(dir) || os.IsPathSeparator(path[len(dir)]) || os.IsPathSeparator(dir[len(dir)-1])
}

// WithinAny reports whether path is within one of dirs.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}
