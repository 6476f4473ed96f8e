// Package state keeps what a run must undo: a private directory with a locked
// journal in it, and a janitor that replays the journal however sbx ended.
package state

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/hint"
)

const (
	journalName = "journal"
	stateHint   = "set SBX_STATE_DIR to a directory that you can write"
)

// Root returns the canonical directory that holds all of sbx's state, made if
// missing. No sandbox may see it.
func Root() (string, error) {
	dir := os.Getenv("SBX_STATE_DIR")
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", hint.Errorf(stateHint, "no state directory: %w", err)
		}
		dir = filepath.Join(cache, "sbx-run")
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(runsIn(dir), 0o700)
	}
	if err != nil {
		return "", hint.Errorf(stateHint, "no state directory: %w", err)
	}
	return filepath.EvalSymlinks(dir)
}

func runsIn(root string) string { return filepath.Join(root, "runs") }

// Run is a live journal. It is safe for concurrent use.
type Run struct {
	// ID is unique, and fit for the name of a container, network or cgroup.
	ID string
	// Dir is private, and goes with the run.
	Dir string

	janitor *janitor
	journal *os.File

	mu            sync.Mutex
	last, pending int
}

// record is one line of a journal: something to undo, or news that an earlier
// line needs no undoing.
type record struct {
	Seq  int             `json:"seq"`
	Kind string          `json:"kind,omitempty"`
	Data json.RawMessage `json:"data,omitempty"`
	Done bool            `json:"done,omitempty"`
}

// Begin starts a journal under root. If this process dies, the janitor reports
// what it did to notices, which may be nil.
func Begin(root string, notices *os.File) (*Run, error) {
	id := strings.ToLower(rand.Text()[:12])
	r := &Run{ID: id, Dir: filepath.Join(runsIn(root), id)}
	var err error
	// The janitor comes first, so that nothing ever exists without one.
	if r.janitor, err = startJanitor(r.Dir, notices); err != nil {
		return nil, fmt.Errorf("start the janitor: %w", err)
	}
	if err = os.Mkdir(r.Dir, 0o700); err == nil {
		r.journal, err = os.OpenFile(filepath.Join(r.Dir, journalName), os.O_CREATE|os.O_EXCL|os.O_RDWR|os.O_APPEND, 0o600)
	}
	if err == nil {
		err = lock(r.journal, true)
	}
	if err != nil {
		_ = r.journal.Close()
		r.janitor.say(wordUndo)
		return nil, hint.Errorf(stateHint, "start the run's journal: %w", err)
	}
	return r, nil
}

// Record notes, before it is made, something that the Undo for kind must take
// away. Call done once it is gone; otherwise the janitor sees to it after End.
func (r *Run) Record(kind string, data any) (done func(), err error) {
	encoded, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	seq := r.last
	if err := r.write(record{Seq: seq, Kind: kind, Data: encoded}); err != nil {
		return nil, hint.Errorf(stateHint, "write the run's journal: %w", err)
	}
	r.pending++
	return sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		// If this line is lost the janitor undoes the thing again, which is harmless.
		if r.write(record{Seq: seq, Done: true}) == nil {
			r.pending--
		}
	}), nil
}

func (r *Run) write(rec record) error {
	line, err := json.Marshal(rec)
	if err == nil {
		// The leading newline keeps this line apart from one that a full disk cut short.
		_, err = r.journal.Write(append([]byte{'\n'}, line...))
	}
	return err
}

// Lock returns the locked journal. The janitor waits for every process that
// inherits it.
func (r *Run) Lock() *os.File { return r.journal }

// End leaves the run's directory, and what is still recorded, to the janitor.
func (r *Run) End() {
	r.mu.Lock()
	defer r.mu.Unlock()
	word := wordUndo
	if r.pending == 0 {
		// A guest that is still on its way out must not make the run look live to `sbx clean`.
		unlock(r.journal)
		word = wordRemove
	}
	_ = r.journal.Close()
	r.janitor.say(word)
}

// outstanding returns the records of a journal that are not done, oldest first.
func outstanding(journal io.Reader) ([]record, error) {
	text, err := io.ReadAll(journal)
	if err != nil {
		return nil, err
	}
	var open []record
	done := map[int]bool{}
	for line := range strings.Lines(string(text)) {
		var rec record
		// A line cut short was never acted on.
		if json.Unmarshal([]byte(line), &rec) != nil {
			continue
		}
		if done[rec.Seq] = rec.Done; !rec.Done {
			open = append(open, rec)
		}
	}
	kept := open[:0]
	for _, rec := range open {
		if !done[rec.Seq] {
			kept = append(kept, rec)
		}
	}
	return kept, nil
}

var errLive = errors.New("the run is live")
