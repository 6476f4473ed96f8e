package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// JanitorMode is the first argument that makes the executable run as the
// janitor. The second is the run's directory.
const JanitorMode = "__sbx-janitor"

// Undo takes away what one record describes. It must succeed if that is
// already gone, or was never made.
type Undo func(ctx context.Context, data json.RawMessage) error

// UndoOf adapts a function of the recorded type.
func UndoOf[T any](undo func(context.Context, T) error) Undo {
	return func(ctx context.Context, data json.RawMessage) error {
		var recorded T
		if err := json.Unmarshal(data, &recorded); err != nil {
			return err
		}
		return undo(ctx, recorded)
	}
}

// Undos holds the Undo for each kind of record.
type Undos map[string]Undo

// Janitor waits until its run has ended, then undoes it.
func Janitor(ctx context.Context, dir string, undos Undos) error {
	awaitWaking()
	return undoRun(ctx, dir, undos, true)
}

// Clean undoes every dead run under root, and returns how many there were.
func Clean(ctx context.Context, root string, undos Undos) (int, error) {
	entries, err := os.ReadDir(runsIn(root))
	errs := []error{err}
	cleaned := 0
	for _, entry := range entries {
		dir := filepath.Join(runsIn(root), entry.Name())
		if starting(dir) {
			continue
		}
		if err := undoRun(ctx, dir, undos, false); err == nil {
			cleaned++
		} else if !errors.Is(err, errLive) {
			errs = append(errs, fmt.Errorf("run %s: %w", entry.Name(), err))
		}
	}
	return cleaned, errors.Join(errs...)
}

// Idle reports whether no run, live or dead, is under root.
func Idle(root string) (bool, error) {
	entries, err := os.ReadDir(runsIn(root))
	return err == nil && len(entries) == 0, err
}

// starting reports whether dir may belong to a run that has yet to take its
// lock. A run writes to its journal only once it has.
func starting(dir string) bool {
	if journal, err := os.Stat(filepath.Join(dir, journalName)); err == nil && journal.Size() > 0 {
		return false
	}
	info, err := os.Stat(dir)
	return err != nil || time.Since(info.ModTime()) < time.Minute
}

// undoRun keeps the journal if anything fails, so that `sbx clean` can try again.
func undoRun(ctx context.Context, dir string, undos Undos, wait bool) error {
	journal, err := os.OpenFile(filepath.Join(dir, journalName), os.O_RDWR|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return removeRun(dir)
	} else if err != nil {
		return err
	}
	err = replay(ctx, journal, undos, wait)
	if err := errors.Join(err, journal.Close()); err != nil {
		return err
	}
	return removeRun(dir)
}

func replay(ctx context.Context, journal *os.File, undos Undos, wait bool) error {
	if err := lock(journal, wait); err != nil {
		return err
	}
	records, err := outstanding(journal)
	if err != nil {
		return err
	}
	// Newest first: the sandbox is gone before its workspace is swept.
	var errs []error
	for _, rec := range slices.Backward(records) {
		undo := undos[rec.Kind]
		if undo == nil {
			errs = append(errs, fmt.Errorf("this version of sbx cannot undo %q", rec.Kind))
		} else if err := undo(ctx, rec.Data); err != nil {
			errs = append(errs, fmt.Errorf("undo %s: %w", rec.Kind, err))
		} else {
			// A second sweep, days later, would set aside the user's own new files.
			_ = (&Run{journal: journal}).write(record{Seq: rec.Seq, Done: true})
		}
	}
	return errors.Join(errs...)
}

// removeRun removes a run's directory, whatever modes the command left in it.
func removeRun(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	unlockTree(root)
	_ = root.Close()
	return os.RemoveAll(dir)
}

// unlockTree makes every directory below root writable. It goes by
// descriptors, so that no depth is too great and no link leads out.
func unlockTree(root *os.Root) {
	entries, _ := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		_ = root.Chmod(entry.Name(), 0o700)
		if child, err := root.OpenRoot(entry.Name()); err == nil {
			unlockTree(child)
			_ = child.Close()
		}
	}
}
