package appcontainer

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing/fstest"

	"github.com/sbx-run/sbx/runtime"
)

// volume models what the grants rely on in NTFS: each object has a list, and a
// new one starts with the inheritable entries of its directory's.
type volume struct {
	mu    sync.Mutex
	lists map[string][]byte
	dirs  map[string]bool
	// foreign paths refuse changes.
	foreign map[string]bool
	writes  int
	// failAt makes that write fail, as if sbx had been killed there.
	failAt int
}

var (
	volumeRoot = filepath.FromSlash(filepath.VolumeName(must(filepath.Abs("/"))) + "/")
	owner      = sid{1, 1, 0, 0, 0, 0, 0, 5, 18, 0, 0, 0}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func at(path string) string { return filepath.Join(volumeRoot, path) }

// newVolume takes paths with slashes. One that ends in a slash is a directory.
func newVolume(paths ...string) *volume {
	v := &volume{lists: map[string][]byte{}, dirs: map[string]bool{volumeRoot: true}, foreign: map[string]bool{}}
	v.lists[volumeRoot] = must(acl{revision: 2}.with(owner, right{0x1F01FF, toChildren}).encode())
	for _, path := range paths {
		v.create(at(path), strings.HasSuffix(path, "/"))
	}
	return v
}

func (v *volume) create(path string, dir bool) {
	parent := filepath.Dir(path)
	if v.lists[parent] == nil {
		v.create(parent, true)
	}
	list := acl{revision: 2}
	for _, e := range must(parseACL(v.lists[parent])).entries {
		if e[1]&toChildren != 0 {
			e = slices.Clone(e)
			if e[1] = inherited; dir {
				e[1] |= toChildren
			}
			list.entries = append(list.entries, e)
		}
	}
	v.lists[path], v.dirs[path] = must(list.encode()), dir
}

func (v *volume) paths() []string { return slices.Sorted(maps.Keys(v.lists)) }

// mask is what a container with these identifiers is given at path.
func (v *volume) mask(path string, ids ...sid) (mask uint32) {
	for _, e := range must(parseACL(v.lists[path])).entries {
		if e[1]&inheritOnly == 0 && slices.ContainsFunc(append(everyContainer(), ids...), func(id sid) bool { return slices.Equal(e[8:], ace(id)) }) {
			mask |= e.mask()
		}
	}
	return mask
}

func (v *volume) access(path string, ids ...sid) runtime.Access {
	const readData, writeData = 1, 2
	if v.mask(path, ids...)&writeData != 0 {
		return runtime.Write
	} else if v.mask(path, ids...)&readData != 0 {
		return runtime.Read
	}
	return runtime.Hidden
}

func (v *volume) movable(path string, ids ...sid) bool {
	const deleteChild = 0x40
	return v.mask(path, ids...)&mayDelete != 0 || v.mask(filepath.Dir(path), ids...)&deleteChild != 0
}

func (v *volume) disk(root string) (object, error) { return node{v, root}, nil }

type node struct {
	*volume
	path string
}

func (n node) acl() (acl, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return parseACL(n.lists[n.path])
}

func (n node) setACL(list acl) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.foreign[n.path] {
		return fs.ErrPermission
	}
	if n.writes++; n.failAt > 0 && n.writes >= n.failAt {
		return fs.ErrClosed
	}
	n.lists[n.path], err = list.encode()
	return err
}

func (n node) children() ([]fs.DirEntry, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	listing := fstest.MapFS{}
	for path, dir := range n.dirs {
		if path != n.path && filepath.Dir(path) == n.path {
			listing[filepath.Base(path)] = &fstest.MapFile{Mode: map[bool]fs.FileMode{true: fs.ModeDir}[dir]}
		}
	}
	return listing.ReadDir(".")
}

func (n node) open(name string, _ bool) (object, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.path = filepath.Join(n.path, name); n.lists[n.path] == nil {
		return nil, fs.ErrNotExist
	}
	return n, nil
}

func (node) close() {}
