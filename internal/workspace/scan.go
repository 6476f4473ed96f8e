package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/pathname"
)

// scanner gathers restrictions wherever it finds them. Which of them matter
// depends on all the others, so survey sorts that out at the end.
type scanner struct {
	Options
	baseline     Baseline
	restrictions map[string]Entry
	grants       map[string]Kind
	traces       map[string]trace
	protected    map[string]bool
	shared       map[identity]Entry // restricted files that have other names
	repositories map[string]repository
	gitDirs      map[string]bool
	userConfig   []setting
}

// trace is the route to a protected path, where no mount can hold it in place.
type trace struct {
	route
	why string
}

// Scan walks the workspace and says what to protect in it.
func Scan(o Options) (*Survey, error) {
	top, err := list(o.Root, 1)
	if err != nil {
		return nil, fmt.Errorf("scan the workspace: %w", err)
	}
	s := &scanner{
		Options: o, restrictions: map[string]Entry{}, grants: map[string]Kind{}, traces: map[string]trace{},
		protected: map[string]bool{}, shared: map[identity]Entry{},
		repositories: map[string]repository{}, gitDirs: map[string]bool{},
	}
	s.baseline.listings = &listings{root: o.Root, state: o.State}
	// What is in the sandbox's home is the sandbox's. Sweep takes a repository there for a new one.
	before := walk{sample: smallWorkspace, except: []string{o.State}, listings: s.baseline.listings}
	if o.KeptHome != o.Root {
		before.except = append(before.except, o.KeptHome)
	}
	found := before.run(o.Root)
	enclosing := s.scanRepositories(&found)
	for _, path := range found.protected {
		s.protect(path, whyProtected)
	}
	// In an empty workspace these names are the project that the command fetches.
	for _, name := range protectedNames {
		if path := filepath.Join(o.Root, name); len(top) > 0 && !exists(path) {
			s.traces[path] = trace{route{end: path, err: fs.ErrNotExist}, whyProtected}
		}
	}
	for _, path := range o.Protect {
		if exists(path) {
			s.protect(path, whyOwn)
		}
	}
	for _, path := range o.Hide {
		// Without a link on the way, the next run would hide nothing.
		if r := resolve(o.Root, path); r.err == nil && len(r.links) > 0 {
			s.follow(path, "the way to a hidden path")
		}
	}
	for _, path := range found.sockets {
		s.hide(path, whySocket)
	}
	for _, dir := range found.unlisted {
		s.hideUnlisted(dir)
	}
	for _, dir := range found.skipped {
		s.baseline.add(factSkipped, dir, "", "")
	}
	s.scanSecrets(found.secrets)
	s.scanHardLinks(found)
	if root, ok := s.restrictions[o.Root]; ok && root.Kind == Hidden {
		return nil, fmt.Errorf("scan the workspace: cannot search %s: %w", o.Root, fs.ErrPermission)
	}
	return s.survey(enclosing), nil
}

// restrict records an entry, unless a stronger one is there.
func (s *scanner) restrict(e Entry) {
	if old, ok := s.restrictions[e.Path]; ok && (old.Kind == Hidden || e.Kind == ReadOnly) {
		return
	}
	s.restrictions[e.Path] = e
	s.noteShared(e)
}

// shown reports whether the user asked for this very path.
func (s *scanner) shown(path string) bool { return listed(s.Read, path) || listed(s.Write, path) }

func (s *scanner) hide(path, why string) {
	if factsOf(path) == (fileFacts{}) {
		s.hideUnlisted(path)
	} else if !s.shown(path) {
		s.restrict(Entry{Path: path, Kind: Hidden, Why: why})
	}
}

// hideUnlisted hides the folder that keeps path from being examined. The
// command owns that folder, so it could otherwise give itself access again.
func (s *scanner) hideUnlisted(path string) {
	r := resolve(s.Root, path)
	if errors.Is(r.err, fs.ErrPermission) {
		r.end = filepath.Dir(r.end)
	} else if r.err != nil {
		return
	}
	if len(r.links) == 0 && s.inArea(r.end) {
		s.restrict(Entry{Path: r.end, Kind: Hidden, Why: whyUnlisted})
		s.baseline.add(factUnlisted, r.end, "", "")
	}
}

// follow resolves a protected path, and leaves to Sweep what a mount cannot
// hold: links on the way, and a target that does not exist yet.
func (s *scanner) follow(path, why string) route {
	r := resolve(s.Root, path)
	if errors.Is(r.err, fs.ErrPermission) {
		s.hideUnlisted(r.end)
	}
	if !r.direct() || strings.Contains(path, "..") {
		s.traces[path] = trace{r, why}
	}
	return r
}

// protect makes what path leads to read-only, and what links in there lead to.
func (s *scanner) protect(path, why string) {
	r := s.follow(path, why)
	if r.err != nil || s.protected[r.end] || listed(s.Write, r.end) {
		return
	}
	if pathname.Within(s.Root, r.end) || len(r.links) > 0 && pathname.Within(r.links[0].path, r.end) {
		return // a link to the project around it is no reason to freeze the project
	}
	s.protected[r.end] = true
	s.restrict(Entry{Path: r.end, Kind: ReadOnly, Why: why})
	if !r.mode.IsDir() || !s.inArea(r.end) && why != whyHooks {
		return
	}
	// Tools keep whole checkouts in these folders, but their settings lie near the top.
	skip := func(n node) bool {
		return n.name == ".git" || n.name == "worktrees" || isDependencyFolder(n.name) || strings.HasSuffix(n.name, ".sample")
	}
	for _, n := range shallowFiles([]string{r.end}, skip) {
		if isLink(n.mode) {
			s.protect(n.path, why)
		} else if !listed(s.Write, n.path) {
			s.noteShared(Entry{Path: n.path, Kind: ReadOnly, Why: why})
		}
	}
}

// inArea reports whether path lies in the workspace or another writable grant.
func (s *scanner) inArea(path string) bool {
	for dir, kind := range s.grants {
		if kind == GitWritable && pathname.Within(path, dir) {
			return true
		}
	}
	return pathname.Within(path, s.Root) || pathname.WithinAny(path, s.Write)
}

// access says what the command could do to path if no restriction named it.
func (s *scanner) access(path string) (read, write bool) {
	frozen := false
	for _, dir := range append([]string{path}, slices.Collect(ancestors(path))...) {
		if e, ok := s.restrictions[dir]; ok && dir != path {
			if e.Kind == Hidden {
				return read, false
			}
			frozen = true
		}
		switch grant, granted := s.grants[dir]; {
		case pathname.Same(dir, s.Root), grant == GitWritable, listed(s.Write, dir):
			return true, !frozen
		case granted:
			return true, false
		case listed(s.Read, dir):
			read = true
		case listed(s.Credentials, dir):
			return read, false
		}
	}
	return read || s.ReadHost, false
}

func (s *scanner) writable(path string) bool {
	_, write := s.access(path)
	return write
}

// survey keeps what makes a difference to this run.
func (s *scanner) survey(enclosing string) *Survey {
	var entries []Entry
	s.baseline.add(factRoot, s.Root, s.Home, "")
	s.baseline.add(factState, s.State, "", "")
	for _, path := range s.Write {
		s.baseline.add(factWrite, path, "", "")
	}
	for dir, kind := range s.grants {
		entries = append(entries, Entry{Path: dir, Kind: kind, Why: whyGitDir})
		if kind == GitWritable {
			s.baseline.add(factArea, dir, "", "")
		}
	}
	for path, e := range s.restrictions {
		read, write := s.access(path)
		if write || read && e.Kind != ReadOnly {
			entries = append(entries, e)
		}
		if write && (s.protected[path] || e.Kind == ReadOnly) {
			s.baseline.add(factHeld, path, inodeOf(path), e.Why)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.traces)) {
		s.recordTrace(path, s.traces[path])
	}
	s.recordGitDirs()
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	return &Survey{Entries: entries, Enclosing: enclosing, Baseline: s.baseline, Git: s.git()}
}

func (s *scanner) recordTrace(path string, t trace) {
	if t.err == nil && listed(s.Write, t.end) && t.why != whyGitDir {
		return
	}
	movable := s.writable(t.end)
	for _, l := range t.links {
		if s.writable(l.path) && !listed(s.Write, l.path) {
			s.baseline.add(factLink, l.path, l.target, t.why)
			movable = true
		}
	}
	if t.err != nil {
		t.end = ""
	}
	if movable {
		s.baseline.add(factRoute, path, t.end, t.why)
	}
}
