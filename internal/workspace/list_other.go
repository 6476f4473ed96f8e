//go:build !linux

package workspace

import (
	"io"
	"os"
)

// readDir visits a directory's entries until visit returns false.
func readDir(dir string, visit func(rawEntry) bool) error {
	// The dot makes the open fail on a FIFO, where it would otherwise wait.
	file, err := os.Open(dir + separator + ".")
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		entries, err := file.ReadDir(512)
		for _, entry := range entries {
			if !visit(rawEntry{name: []byte(entry.Name()), mode: entry.Type()}) {
				return nil
			}
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// listings keeps nothing here: change times are relied on only on Linux.
type listings struct{ root, state string }

func (*listings) readDir(dir string, visit func(rawEntry) bool) error { return readDir(dir, visit) }
func (*listings) save()                                               {}
