package workspace

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Baseline is what Sweep needs to know of the time before a run. It encodes as
// text, and so as a JSON string that keeps names which are not UTF-8.
type Baseline struct {
	facts    []fact
	listings *listings // lost in encoding
}

type fact struct {
	kind       factKind
	path, note string
	why        string
}

type factKind string

const (
	factRoot     factKind = "root"     // the workspace; note: the caller's home
	factWrite    factKind = "write"    // the user allowed writing it
	factArea     factKind = "area"     // a git directory outside the workspace that was writable
	factState    factKind = "state"    // sbx's state directory
	factUnlisted factKind = "unlisted" // a folder that was hidden
	factSkipped  factKind = "skipped"  // a dependency folder
	factHeld     factKind = "held"     // it was read-only; note: its inode
	factLink     factKind = "link"     // a link to put back; note: its target
	factRoute    factKind = "route"    // a protected path; note: where it led, if anywhere
	factFolder   factKind = "folder"   // a folder that must still be there, if only empty
	factTree     factKind = "tree"     // it held a .git
	factGitDir   factKind = "gitdir"   // a git directory; note: its inode
	factOpen     factKind = "open"     // a git directory that was writable
	factGitLink  factKind = "gitlink"  // a link inside such a directory
	factOrders   factKind = "orders"   // instructions for git's next command; note: their digest
)

func (b *Baseline) add(kind factKind, path, note, why string) {
	b.facts = append(b.facts, fact{kind, path, note, why})
}

func inodeOf(path string) string { return strconv.FormatUint(factsOf(path).inode, 10) }

// Reserved lists the protected paths that no Entry can stand for: links, and
// names that do not exist. An engine that can may forbid writing them, which
// spares Sweep the repair.
func (b Baseline) Reserved() []string {
	var reserved, allowed []string
	for _, f := range b.facts {
		if f.kind == factWrite {
			allowed = append(allowed, f.path)
		} else if f.kind == factLink || f.kind == factRoute && f.note == "" {
			// Where a path with .. leads is not a matter of its text.
			if !strings.Contains(f.path, "..") {
				reserved = append(reserved, filepath.Clean(f.path))
			}
		}
	}
	return slices.DeleteFunc(reserved, func(path string) bool { return anyWithin(path, allowed) })
}

// MarshalText writes one fact on each line.
func (b Baseline) MarshalText() ([]byte, error) {
	var text []byte
	for _, f := range b.facts {
		text = fmt.Appendf(text, "%s %q %q %q\n", f.kind, f.path, f.note, f.why)
	}
	return text, nil
}

// UnmarshalText reads what MarshalText wrote.
func (b *Baseline) UnmarshalText(text []byte) error {
	b.facts = nil
	for line := range strings.Lines(string(text)) {
		var f fact
		if _, err := fmt.Sscanf(line, "%s %q %q %q\n", &f.kind, &f.path, &f.note, &f.why); err != nil {
			return fmt.Errorf("read workspace baseline: %w", err)
		}
		b.facts = append(b.facts, f)
	}
	return nil
}
