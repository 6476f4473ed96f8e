package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/pathname"
)

// sweeper changes files only through an os.Root: another run may be live in
// the same tree, and must not be able to steer a rename out of it.
type sweeper struct {
	root, home string
	facts      map[factKind][]fact
	known      map[fact]bool // by kind and path alone
	write      []string
	areas      []string // where the command could write, the outermost first
	roots      map[string]*os.Root
	swept      map[string]bool // git directories
	pending    []string        // folders still to walk
	moved      []SetAside
	errs       []error
}

// Sweep sets aside what appeared since the baseline that would make a host
// tool run the command's code. It deletes nothing, goes on after an error, and
// may be repeated or run twice at once.
func Sweep(b Baseline) ([]SetAside, error) {
	s := &sweeper{facts: map[factKind][]fact{}, known: map[fact]bool{}, roots: map[string]*os.Root{}, swept: map[string]bool{}}
	for _, f := range b.facts {
		s.facts[f.kind] = append(s.facts[f.kind], f)
		s.known[fact{kind: f.kind, path: f.path}] = true
		if f.kind == factRoot {
			s.root, s.home = f.path, f.note
		}
	}
	if s.root == "" {
		return nil, nil
	}
	s.write = s.paths(factWrite)
	s.areas = slices.Concat([]string{s.root}, s.write, s.paths(factArea))
	slices.Sort(s.areas)
	defer func() {
		for _, root := range s.roots {
			_ = root.Close() // nothing is buffered
		}
	}()
	s.unlock(s.root, search)
	for _, f := range s.facts[factLink] {
		s.restoreLink(f)
	}
	for _, path := range s.paths(factFolder) {
		s.restoreFolder(path)
	}
	for _, f := range s.facts[factRoute] {
		s.vacate(f.path, f.note, f.why)
	}
	for _, f := range s.facts[factHeld] {
		s.checkHeld(f)
	}
	s.sweepRepositories(b.listings)
	if b.listings != nil {
		b.listings.save()
	}
	return s.moved, errors.Join(s.errs...)
}

func (s *sweeper) paths(kind factKind) (paths []string) {
	for _, f := range s.facts[kind] {
		paths = append(paths, f.path)
	}
	return paths
}

func (s *sweeper) knew(kind factKind, path string) bool { return s.known[fact{kind: kind, path: path}] }

// lifted reports whether the user allowed writing at or below path.
func (s *sweeper) lifted(path string) bool { return anyWithin(path, s.write) }

func (s *sweeper) areaOf(path string) (area string) {
	if i := slices.IndexFunc(s.areas, func(area string) bool { return pathname.Within(path, area) }); i >= 0 {
		return s.areas[i]
	}
	return ""
}

// change applies one change to path, if the command could have written there.
// A path that has gone is no failure: another sweep got there first.
func (s *sweeper) change(what, path string, apply func(root *os.Root, name string) error) bool {
	area := s.areaOf(path)
	if area == "" || len(area) == len(path) {
		return false
	}
	var err error
	if s.roots[area] == nil {
		var root *os.Root
		if root, err = os.OpenRoot(area); err == nil {
			s.roots[area] = root
		}
	}
	if err == nil {
		err = apply(s.roots[area], strings.TrimPrefix(path[len(area):], separator))
	}
	if err != nil && !isAbsent(err) && !errors.Is(err, fs.ErrExist) {
		s.errs = append(s.errs, fmt.Errorf("%s %s: %w", what, path, err))
	}
	return err == nil
}

const search, modify fs.FileMode = 0o500, 0o700

// unlock gives the owner back the access to dir, and to the way there, that the
// command may have taken. It reports whether that changed anything.
func (s *sweeper) unlock(dir string, need fs.FileMode) (changed bool) {
	area := s.areaOf(dir)
	if area == "" {
		return false
	}
	for _, step := range stepsDown(area, dir) {
		info, err := os.Lstat(step)
		if err != nil || !info.IsDir() {
			break
		}
		mode := info.Mode() | search
		if step == dir {
			mode |= need
		}
		// A refusal means another owner, whose folder the command cannot have locked.
		switch {
		case mode == info.Mode():
		case len(step) == len(area):
			changed = os.Chmod(step, mode) == nil || changed
		default:
			s.change("unlock", step, func(root *os.Root, name string) error {
				changed = root.Chmod(name, mode) == nil || changed
				return nil
			})
		}
	}
	return changed
}

// stepsDown lists the paths from dir down to path, both included.
func stepsDown(dir, path string) []string {
	steps := []string{path}
	for above := range ancestors(path) {
		if len(above) < len(dir) {
			break
		}
		steps = append(steps, above)
	}
	slices.Reverse(steps)
	return steps
}

// resolve follows path, unlocking the folders on its way.
func (s *sweeper) resolve(path string) route {
	for {
		r := resolve(s.root, path)
		if !errors.Is(r.err, fs.ErrPermission) || !s.unlock(filepath.Dir(r.end), search) {
			return r
		}
	}
}

// setAside renames path within its folder, unless the user allowed it.
func (s *sweeper) setAside(path, why string) bool {
	return !s.lifted(path) && s.move(path, filepath.Dir(path), why)
}

func (s *sweeper) move(path, dir, why string) bool {
	to := filepath.Join(dir, asideName(filepath.Base(path)))
	s.unlock(filepath.Dir(path), modify)
	s.unlock(dir, modify)
	if !s.change("set aside", path, func(root *os.Root, name string) error {
		return root.Rename(name, to[len(path)-len(name):])
	}) {
		return false
	}
	flag := "--write " + strings.TrimPrefix(path, s.root+separator)
	s.moved = append(s.moved, SetAside{Path: path, MovedTo: to, Flag: flag, Why: why})
	if r := resolve(dir, to); r.direct() && r.mode.IsDir() && pathname.Within(to, s.root) {
		s.pending = append(s.pending, to)
	}
	return true
}

// restoreLink puts a link back, and sets aside whatever is in its way.
func (s *sweeper) restoreLink(f fact) {
	intact := func() bool {
		target, err := os.Readlink(f.path)
		return err == nil && target == f.note
	}
	dir := filepath.Dir(f.path)
	if s.resolve(dir).direct() && intact() {
		return
	}
	for _, step := range stepsDown(s.areaOf(f.path), dir) {
		if info, err := os.Lstat(step); err == nil && !info.IsDir() {
			s.move(step, filepath.Dir(step), f.why)
		}
		s.restoreFolder(step)
	}
	if s.unlock(dir, modify); !intact() {
		s.move(f.path, dir, f.why)
		s.change("restore", f.path, func(root *os.Root, name string) error { return root.Symlink(f.note, name) })
	}
}

func (s *sweeper) restoreFolder(path string) {
	if !exists(path) {
		s.unlock(filepath.Dir(path), modify)
		s.change("restore", path, func(root *os.Root, name string) error { return root.Mkdir(name, 0o777) })
	}
}

// vacate sees to it that path leads to want or nowhere, by no new link.
func (s *sweeper) vacate(path, want, why string) {
	r := s.resolve(path)
	for _, l := range r.links {
		if !s.knew(factLink, l.path) && !s.wasReadOnly(l.path) && s.setAside(l.path, why) {
			return
		}
	}
	if r.err != nil || r.end == want || s.wasReadOnly(r.end) {
		return
	}
	if dir := filepath.Dir(r.end); why == whyGitConfig && s.knew(factGitDir, dir) && len(r.links) == 0 {
		s.cleanConfig(repositoryAt(dir, dir, s.resolve), r.end)
	} else {
		s.setAside(r.end, why)
	}
}

// wasReadOnly reports whether a mount kept the command from path.
func (s *sweeper) wasReadOnly(path string) bool {
	for _, step := range slices.Backward(stepsDown("", path)) {
		if listed(s.write, step) || s.knew(factOpen, step) || s.knew(factArea, step) {
			return false
		}
		if s.knew(factHeld, step) {
			return true
		}
	}
	return false
}

// checkHeld handles a protected path that another run's sweep set aside, which
// left its name free for this run's command. One that the user replaced stays.
func (s *sweeper) checkHeld(f fact) {
	isOriginal := func(path string) bool { return inodeOf(path) == f.note }
	if isOriginal(f.path) {
		return
	}
	siblings, _ := list(filepath.Dir(f.path), math.MaxInt) // a folder that has gone holds nothing
	if slices.ContainsFunc(siblings, func(n node) bool { return strings.Contains(n.name, asideMark) && isOriginal(n.path) }) {
		delete(s.known, fact{kind: factHeld, path: f.path})
		s.vacate(f.path, "", f.why)
	}
}
