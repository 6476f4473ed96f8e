package appcontainer

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
)

// object is an open file, directory or link: all that this package needs of NTFS.
type object interface {
	// acl fails with errNoACL where the file system keeps none.
	acl() (acl, error)
	// setACL changes this object alone. Windows's usual call would push
	// entries down to every child, the hidden ones too.
	setACL(acl) error
	children() ([]fs.DirEntry, error)
	// open never follows a link, so that a live sandbox cannot steer a walk.
	open(name string, dir bool) (object, error)
	close()
}

var errNoACL = errors.New("it has no access list")

// disk opens the root of a volume.
type disk func(root string) (object, error)

func (d disk) open(path string, dir bool) (object, error) {
	parent := filepath.Dir(path)
	if parent == path {
		return d(path)
	}
	// Not as a directory to list: an ancestor may not allow that.
	above, err := d.open(parent, false)
	if err != nil {
		return nil, err
	}
	defer above.close()
	return above.open(filepath.Base(path), dir)
}

func (d disk) acl(path string) (acl, error) {
	o, err := d.open(path, false)
	if err != nil {
		return acl{}, err
	}
	defer o.close()
	return o.acl()
}

// assign gives who exactly these rights to o.
func assign(o object, who sid, rights ...right) error {
	before, err := o.acl()
	if err != nil {
		return err
	}
	after := before.with(who, rights...)
	if slices.EqualFunc(before.entries, after.entries, slices.Equal) {
		return nil
	}
	return o.setACL(after)
}

// outOfReach reports whether an error only says that a file has gone, or is not
// the caller's to change. Either leaves the sandbox with less.
func outOfReach(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, errNoACL)
}

// walk visits all that is below a directory, in parallel.
type walk struct {
	// skip, if set, leaves out a path and what is below it.
	skip  func(path string) bool
	visit func(o object, path string, dir bool) error
}

const walkers = 4

func (w walk) below(o object, path string) error {
	var group errgroup.Group
	group.SetLimit(walkers)
	return errors.Join(w.descend(&group, o, path), group.Wait())
}

func (w walk) descend(group *errgroup.Group, parent object, path string) error {
	children, err := parent.children()
	if err != nil && !outOfReach(err) {
		return fmt.Errorf("%s: %w", path, err)
	}
	var errs []error
	for _, child := range children {
		path, dir := filepath.Join(path, child.Name()), child.IsDir()
		if w.skip != nil && w.skip(path) {
			continue
		}
		o, err := parent.open(child.Name(), dir)
		if err != nil {
			if !outOfReach(err) {
				errs = append(errs, fmt.Errorf("%s: %w", path, err))
			}
			continue
		}
		work := func() error {
			defer o.close()
			// First, so that a file made meanwhile is either listed or inherits the change.
			err := w.visit(o, path, dir)
			if outOfReach(err) {
				err = nil
			} else if err != nil {
				err = fmt.Errorf("%s: %w", path, err)
			}
			if dir {
				err = errors.Join(err, w.descend(group, o, path))
			}
			return err
		}
		if !dir || !group.TryGo(work) {
			errs = append(errs, work())
		}
	}
	return errors.Join(errs...)
}
