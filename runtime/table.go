package runtime

import (
	"path/filepath"
	"slices"
	"strings"
)

// Access is what a command may do with a path, from least to most.
type Access uint8

// The kinds of access.
const (
	// Hidden paths are absent or empty.
	Hidden Access = iota
	// Private directories hold the sandbox's own files in place of the host's.
	Private
	// Redacted files show Entry.Content. An engine that cannot do that hides them.
	Redacted
	Read
	Write
)

// Entry gives a path, and all below it that no deeper entry names, an access.
type Entry struct {
	// Path is canonical. It existed when the plan was made.
	Path    string
	Access  Access
	Dir     bool
	Content []byte
	// Toolchain marks a grant that every run on this host gets.
	Toolchain bool
	// Why names the rule, for people.
	Why string

	device, inode uint64
}

// Table is a list of entries sorted by path, so that each comes after its
// ancestors and the last that matches a path decides. What none matches is hidden.
type Table []Entry

// At returns the entry that decides a canonical path.
func (t Table) At(path string) Entry {
	for {
		if i, found := t.find(path); found {
			return t[i]
		}
		parent := filepath.Dir(path)
		if parent == path {
			return Entry{Why: "no rule shows it"}
		}
		path = parent
	}
}

// Above returns the entry that would decide path if it had none of its own.
func (t Table) Above(path string) Entry {
	if parent := filepath.Dir(path); parent != path {
		return t.At(parent)
	}
	return Entry{}
}

// HidesMissing reports whether a hidden path has gone since the table was made.
func (t Table) HidesMissing() bool {
	return slices.ContainsFunc(t, func(e Entry) bool {
		_, exists := describe(e)
		return e.Access == Hidden && !exists
	})
}

func (t Table) find(path string) (int, bool) {
	return slices.BinarySearchFunc(t, path, func(e Entry, path string) int { return strings.Compare(e.Path, path) })
}

func (t *Table) set(e Entry) {
	if i, found := t.find(e.Path); found {
		(*t)[i] = e
	} else {
		*t = slices.Insert(*t, i, e)
	}
}

// compact drops the entries that change nothing.
func (t Table) compact() Table {
	var kept Table
	for _, e := range t {
		above := kept.Above(e.Path).Access
		if e.Access == Private || e.Access != above && max(e.Access, above) > Private {
			kept = append(kept, e)
		}
	}
	return kept
}

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == filepath.Separator || strings.HasSuffix(dir, string(filepath.Separator)))
}
