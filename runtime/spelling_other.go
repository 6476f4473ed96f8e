//go:build !darwin && !windows

package runtime

// trueSpelling has nothing to do: here a path has one spelling.
func trueSpelling(path string) string { return path }
