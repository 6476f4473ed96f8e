//go:build unix

package state

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var removeFile = Undos{"file": UndoOf(func(_ context.Context, path string) error { return os.RemoveAll(path) })}

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == JanitorMode {
		_ = Janitor(context.Background(), os.Args[2], removeFile)
		return
	}
	os.Exit(m.Run())
}

func begin(t *testing.T) (root string, run *Run) {
	t.Helper()
	t.Setenv("SBX_STATE_DIR", t.TempDir())
	root, err := Root()
	if err == nil {
		run, err = Begin(root, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return root, run
}

func recordFile(t *testing.T, run *Run) (path string, done func()) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "made")
	done, err := run.Record("file", path)
	if err := errors.Join(err, os.WriteFile(path, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path, done
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// die ends a run as SIGKILL would, its janitor too.
func die(run *Run) {
	_ = run.janitor.cmd.Process.Kill()
	_ = run.janitor.cmd.Wait()
	_ = run.journal.Close()
}

func TestJanitorUndoesWhatIsNotDone(t *testing.T) {
	_, run := begin(t)
	left, _ := recordFile(t, run)
	kept, done := recordFile(t, run)
	done()
	locked := filepath.Join(run.Dir, "home", "locked")
	if err := errors.Join(os.MkdirAll(locked+"/in", 0o700), os.Symlink(filepath.Dir(kept), locked+"/link"), os.Chmod(locked, 0)); err != nil {
		t.Fatal(err)
	}
	// As when this process dies: no word, only end of file.
	_ = errors.Join(run.journal.Close(), run.janitor.pipe.Close(), run.janitor.cmd.Wait())
	if exists(left) || exists(run.Dir) || !exists(kept) {
		t.Errorf("left %v, directory %v, kept %v", exists(left), exists(run.Dir), exists(kept))
	}
}

func TestEndHandsOverWhatIsRecorded(t *testing.T) {
	for _, janitorKilled := range []bool{false, true} {
		_, run := begin(t)
		left, _ := recordFile(t, run)
		if janitorKilled {
			_ = run.janitor.cmd.Process.Kill()
			_, _ = run.janitor.cmd.Process.Wait()
		}
		run.End()
		for end := time.Now().Add(time.Minute); exists(left) || exists(run.Dir); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(end) {
				t.Fatalf("nobody cleaned up (janitor killed: %v)", janitorKilled)
			}
		}
	}
}

func TestCleanTakesAnEndedRunWhoseGuestLingers(t *testing.T) {
	root, run := begin(t)
	_, done := recordFile(t, run)
	done()
	inherited, err := syscall.Dup(int(run.Lock().Fd()))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Close(inherited) }()
	// This janitor takes its last word, and dies before it acts.
	_ = run.janitor.cmd.Process.Signal(syscall.SIGSTOP)
	defer func() { _ = run.janitor.cmd.Process.Kill() }()
	run.End()
	if n, err := Clean(t.Context(), root, removeFile); n != 1 || err != nil || exists(run.Dir) {
		t.Errorf("cleaned %d, %v", n, err)
	}
}

func TestCleanTakesOnlyDeadRuns(t *testing.T) {
	root, run := begin(t)
	made, _ := recordFile(t, run)
	if n, err := Clean(t.Context(), root, removeFile); n != 0 || err != nil || !exists(made) {
		t.Fatalf("a live run: cleaned %d, %v", n, err)
	}
	die(run)
	if n, err := Clean(t.Context(), root, Undos{}); n != 0 || err == nil || !exists(run.Dir) {
		t.Fatalf("a record of an unknown kind: cleaned %d, %v", n, err)
	}
	if n, err := Clean(t.Context(), root, removeFile); n != 1 || err != nil || exists(made) || exists(run.Dir) {
		t.Fatalf("a dead run: cleaned %d, %v", n, err)
	}
}

func TestJournalSurvivesALineCutShort(t *testing.T) {
	records, err := outstanding(strings.NewReader("\n{\"seq\":1,\"kind\":\"a\"}\n{\"seq\":2,\"ki\n{\"seq\":3,\"kind\":\"b\"}\n{\"seq\":1,\"done\":true}"))
	if err != nil || !slices.EqualFunc(records, []string{"b"}, func(r record, kind string) bool { return r.Kind == kind }) {
		t.Error(records, err)
	}
}
