package appcontainer

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/runtime"
)

// grants is a plan as changes to access lists. Each run has an identifier of
// its own, which is added to what it may reach and to nothing else, so one
// run's changes never touch another's.
type grants struct {
	// trees are granted for the run, each less the entries below it.
	trees []runtime.Entry
	// kept are toolchains with nothing hidden in them. Granting one can take
	// many seconds, so it is granted once, to a capability of its own that a
	// run holds only if its plan shows that whole tree.
	kept []runtime.Entry
	// waypoints are hidden directories on the way to the rest.
	waypoints []string
	// masks allow less than what is around them.
	masks []runtime.Entry
	// named and pinned hold folded paths: the entries, and their ancestors.
	named, pinned map[string]bool
}

// planGrants takes a table, and the directories that Windows shows to every
// container. tools are PATH's entries, which may lie in those and still be closed.
func planGrants(table runtime.Table, system, tools []string) grants {
	g := grants{named: map[string]bool{}, pinned: map[string]bool{}}
	isSystem := func(e runtime.Entry) bool {
		return e.Access == runtime.Read && slices.ContainsFunc(system, func(dir string) bool { return fold(dir) == fold(e.Path) })
	}
	waypoints := map[string]bool{}
	for _, e := range table {
		g.named[fold(e.Path)] = true
		for path := e.Path; path != filepath.Dir(path); {
			path = filepath.Dir(path)
			g.pinned[fold(path)] = true
			if e.Access >= runtime.Read && !isSystem(e) && table.At(path).Access < runtime.Read {
				waypoints[path] = true
			}
		}
	}
	g.waypoints = slices.Sorted(maps.Keys(waypoints))
	for _, e := range table {
		if e.Access < table.Above(e.Path).Access {
			g.masks = append(g.masks, e)
		}
		switch {
		case e.Access < runtime.Read, isSystem(e):
		case e.Toolchain && e.Dir && !g.pinned[fold(e.Path)]:
			g.kept = append(g.kept, e)
		default:
			g.trees = append(g.trees, e)
		}
	}
	for _, dir := range slices.Compact(slices.Sorted(slices.Values(tools))) {
		if isSystem(table.At(dir)) && !g.named[fold(dir)] && !g.pinned[fold(dir)] {
			g.kept = append(g.kept, runtime.Entry{Path: dir, Access: runtime.Read, Dir: true, Toolchain: true})
		}
	}
	return g
}

func (g grants) rights(e runtime.Entry, path string, dir bool) []right {
	mask := uint32(mayRead)
	if e.Access == runtime.Write {
		mask = mayWrite
	}
	switch {
	case !dir:
		return []right{{mask, 0}}
	case mask == mayWrite && (path == e.Path || g.pinned[fold(path)]):
		// Renaming it would carry a masked file to where the next run does not look.
		return []right{{mayChange, 0}, {mayWrite, toChildren | inheritOnly}}
	}
	return []right{{mask, toChildren}}
}

// grantTree gives the first of a container's identifiers an entry's access. The
// root comes last, so that its list shows whether the work was finished. begin,
// if set, precedes the first change.
func (g grants) grantTree(d disk, e runtime.Entry, ids []sid, begin func() error) error {
	root, err := d.open(e.Path, e.Dir)
	if err != nil {
		return err
	}
	defer root.close()
	list, err := root.acl()
	if err != nil || e.Toolchain && list.reach(everyContainer()...) >= runtime.Read {
		return err
	}
	shared := append(everyContainer(), ids[1:]...)
	grant := func(o object, path string, dir bool) error {
		// An earlier command can have made a file with a list of its choice.
		if !e.Toolchain && (e.Access == runtime.Read || g.pinned[fold(path)]) {
			if list, err := o.acl(); err == nil && list.reach(shared...) == runtime.Write {
				return errShared
			}
		}
		return assign(o, ids[0], g.rights(e, path, dir)...)
	}
	// Learn before the walk whether the tree is the caller's to grant.
	if err = root.setACL(list); err == nil && begin != nil {
		err = begin()
	}
	if err == nil && e.Dir {
		err = walk{skip: func(path string) bool { return g.named[fold(path)] }, visit: grant}.below(root, e.Path)
	}
	if err != nil {
		return err
	}
	return grant(root, e.Path, e.Dir)
}

var errShared = errors.New("its permissions open it to other AppContainers")

const sharedHint = "take ALL APPLICATION PACKAGES and unknown accounts off its permissions, or " + orWSL

// apply makes the changes that last for one run, for the first of its identifiers.
func (g grants) apply(d disk, ids ...sid) error {
	for _, e := range g.trees {
		switch err := g.grantTree(d, e, ids, nil); {
		case errors.Is(err, errShared):
			return hint.Errorf(sharedHint, "cannot protect %s: %w", e.Path, err)
		case e.Toolchain && outOfReach(err):
			// One that is not the caller's stays closed, as one that is not on PATH would.
		case err != nil:
			return hint.Errorf("use a folder of your own on an NTFS volume, or "+orWSL, "grant %s to the sandbox: %w", e.Path, err)
		}
	}
	return eachObject(d, g.waypoints, func(o object) error { return assign(o, ids[0], right{mayLook, 0}) })
}

func eachObject(d disk, paths []string, do func(object) error) error {
	var errs []error
	for _, path := range paths {
		o, err := d.open(path, false)
		if err == nil {
			err = do(o)
			o.close()
		}
		if err != nil && !outOfReach(err) {
			errs = append(errs, fmt.Errorf("%s: %w", path, err))
		}
	}
	return errors.Join(errs...)
}

// check makes sure that no mask allows a container with these identifiers more
// than planned. A file that the host saves over one inherits its folder's rights.
func (g grants) check(d disk, ids []sid) error {
	for _, e := range g.masks {
		list, err := d.acl(e.Path)
		planned := e.Access
		if planned < runtime.Read {
			planned = runtime.Hidden
		}
		switch {
		case errors.Is(err, fs.ErrNotExist) && e.Access == runtime.Hidden, errors.Is(err, fs.ErrPermission):
		case errors.Is(err, fs.ErrNotExist), err == nil && list.reach(ids...) > planned:
			return hint.Errorf("run the command again", "%s was replaced or removed on the host, so the sandbox was stopped", e.Path)
		case err != nil:
			return fmt.Errorf("cannot protect %s: %w", e.Path, err)
		case list.reach(everyContainer()...) > planned:
			return hint.Errorf(sharedHint, "cannot protect %s: %w", e.Path, errShared)
		}
	}
	return nil
}

// loan is the journal's record of what was granted to one identifier.
type loan struct {
	To sid
	// Trees hold it throughout, and Objects in their own lists only.
	Trees, Objects []string
}

// loan leaves out scratch, which goes with the run.
func (g grants) loan(who sid, scratch string) loan {
	l := loan{To: who, Objects: slices.Clone(g.waypoints)}
	for _, e := range g.trees {
		switch {
		case e.Path == scratch, slices.ContainsFunc(l.Trees, func(dir string) bool { return runtime.Within(e.Path, dir) }):
		case e.Dir:
			l.Trees = append(l.Trees, e.Path)
		default:
			l.Objects = append(l.Objects, e.Path)
		}
	}
	return l
}

// revoke takes the identifier out of every list, whatever the command made or
// moved. It may be repeated, or follow a grant that was cut short.
func (l loan) revoke(d disk) error {
	remove := func(o object) error { return assign(o, l.To) }
	errs := []error{eachObject(d, slices.Concat(l.Objects, l.Trees), remove)}
	for _, path := range l.Trees {
		root, err := d.open(path, true)
		if err == nil {
			err = walk{visit: func(o object, _ string, _ bool) error { return remove(o) }}.below(root, path)
			root.close()
		} else if outOfReach(err) {
			err = nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
