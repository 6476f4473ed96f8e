package appcontainer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sbx-run/sbx/internal/terminal"
	"github.com/sbx-run/sbx/runtime"
)

// keptDir, in sbx's state directory, has a file for each toolchain that stays
// granted between runs. The file holds its path.
const keptDir = "granted"

// keep grants the toolchains that are not granted yet, and returns the
// capabilities with which a run reads them.
func (g grants) keep(d disk, stateRoot string, notices io.Writer) ([]sid, error) {
	var readers []sid
	for _, e := range g.kept {
		reader := readerOf(e.Path)
		list, err := d.acl(e.Path)
		if err == nil && list.reach(everyContainer()...) >= runtime.Read {
			continue
		}
		if err == nil && list.reach(reader) < runtime.Read {
			err = g.grantTree(d, e, []sid{reader}, func() error {
				fmt.Fprintf(notices, "sbx: granting %s to sandboxes, once\n", terminal.Escape(e.Path))
				return noteKept(stateRoot, reader, e.Path)
			})
		}
		if err == nil {
			readers = append(readers, reader)
		} else if !outOfReach(err) {
			return nil, fmt.Errorf("grant %s to the sandbox: %w", e.Path, err)
		}
	}
	return readers, nil
}

func noteKept(stateRoot string, reader sid, path string) error {
	dir := filepath.Join(stateRoot, keptDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, fmt.Sprintf("%x", []byte(reader[len(reader)-8:]))), []byte(path), 0o600)
}

// releaseKept revokes the toolchains' grants.
func releaseKept(d disk, stateRoot string) error {
	notes, err := os.ReadDir(filepath.Join(stateRoot, keptDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, note := range notes {
		file := filepath.Join(stateRoot, keptDir, note.Name())
		path, err := os.ReadFile(file)
		if err == nil && filepath.IsAbs(string(path)) {
			err = loan{To: readerOf(string(path)), Trees: []string{string(path)}}.revoke(d)
		}
		if err == nil {
			err = os.Remove(file)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
