package workspace

import (
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"unicode/utf8"
)

// rawEntry is a directory entry. Its name is valid only during the visit.
type rawEntry struct {
	name  []byte
	mode  fs.FileMode // the type bits
	inode uint64      // zero where listing does not tell
}

type node struct {
	name, path string
	mode       fs.FileMode
}

// list returns at most limit entries of a directory.
func list(dir string, limit int) (nodes []node, err error) {
	err = readDir(dir, func(e rawEntry) bool {
		path := dir + separator + string(e.name)
		nodes = append(nodes, node{path[len(dir)+1:], path, e.mode})
		return len(nodes) < limit
	})
	return nodes, err
}

// findings is what a walk met.
type findings struct {
	trees     []string // directories that hold a .git
	heads     []string // directories that hold a HEAD, and so may be bare repositories
	protected []string
	secrets   []node
	sockets   []string
	skipped   []string // dependency folders
	unlisted  []string
	files     []string // a sample of regular files, or those with a wanted inode
}

func (f *findings) add(more findings) {
	f.trees = append(f.trees, more.trees...)
	f.heads = append(f.heads, more.heads...)
	f.protected = append(f.protected, more.protected...)
	f.secrets = append(f.secrets, more.secrets...)
	f.sockets = append(f.sockets, more.sockets...)
	f.skipped = append(f.skipped, more.skipped...)
	f.unlisted = append(f.unlisted, more.unlisted...)
	f.files = append(f.files, more.files...)
}

// walk searches directory trees, following no links.
type walk struct {
	dependencies bool            // enter dependency folders too
	except       []string        // folders to leave out
	sample       int             // collect at least this many regular files, if there are so many
	inodes       map[uint64]bool // instead, enter everything and collect the files that may be these
	listings     *listings       // if set, used once the tree proves large
}

// run starts alone and calls in other threads only once the tree proves large:
// waking them costs more than walking a small checkout.
func (w walk) run(roots ...string) findings {
	const alone = 64
	small := w
	small.listings = nil
	var found findings
	pending := append([]string(nil), roots...)
	for done := 0; len(pending) > 0; done++ {
		if done >= alone && len(pending) > 1 {
			w.share(pending, &found)
			break
		}
		last := len(pending) - 1
		pending = small.visit(pending[last], pending[:last], &found)
	}
	return found
}

// share finishes a walk on several threads.
func (w walk) share(pending []string, found *findings) {
	var (
		mu      sync.Mutex
		changed = sync.NewCond(&mu)
		busy    int
		workers sync.WaitGroup
	)
	w.sample -= len(found.files)
	work := func() {
		var mine findings
		var below []string
		mu.Lock()
		defer mu.Unlock()
		for len(pending) > 0 || busy > 0 {
			if len(pending) == 0 {
				changed.Wait()
				continue
			}
			dir := pending[len(pending)-1]
			pending = pending[:len(pending)-1]
			busy++
			mu.Unlock()
			below = w.visit(dir, below[:0], &mine)
			mu.Lock()
			busy--
			if pending = append(pending, below...); len(below) > 1 || busy == 0 {
				changed.Broadcast()
			}
		}
		found.add(mine)
	}
	for range min(runtime.GOMAXPROCS(0), 8) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
}

// visit lists one directory and appends to below the folders to enter next.
func (w walk) visit(dir string, below []string, found *findings) []string {
	if slices.Contains(w.except, dir) {
		return below
	}
	err := error(syscall.ENAMETOOLONG)
	read := readDir
	if w.listings != nil && len(found.files) >= w.sample {
		read = w.listings.readDir
	}
	if len(dir) <= longestDir {
		err = read(dir, func(e rawEntry) bool {
			if e.mode.IsRegular() && w.wants(e, found) {
				found.files = append(found.files, dir+separator+string(e.name))
			}
			if (w.inodes != nil || w.note(dir, e, found)) && e.mode.IsDir() {
				below = append(below, dir+separator+string(e.name))
			}
			return true
		})
	}
	if err != nil && !isAbsent(err) {
		found.unlisted = append(found.unlisted, dir)
	}
	return below
}

func (w walk) wants(e rawEntry, found *findings) bool {
	if w.inodes != nil {
		return e.inode == 0 || w.inodes[e.inode]
	}
	return len(found.files) < w.sample
}

// note records an entry that matters, and reports whether it may be entered.
func (w walk) note(dir string, e rawEntry, found *findings) bool {
	path := func() string { return dir + separator + string(e.name) }
	switch {
	case !e.concernsWalk():
		return true
	case e.mode&fs.ModeSocket != 0:
		found.sockets = append(found.sockets, path())
		return false
	case e.mode.IsDir() && !w.dependencies && isDependencyFolder(string(e.name)):
		found.skipped = append(found.skipped, path())
		return false
	case !mayMatter(e.name):
		return true
	}
	switch name := fold(string(e.name)); {
	case name == ".git" && (string(e.name) == name || factsOf(path()) == factsOf(anchor(dir, name))):
		found.trees = append(found.trees, dir)
		return false
	case name == "head" && !e.mode.IsDir():
		found.heads = append(found.heads, dir)
	case isProtected(name):
		found.protected = append(found.protected, path())
	case isSecret(name) && !e.mode.IsDir():
		found.secrets = append(found.secrets, node{name, path(), e.mode})
	}
	return true
}

// concernsWalk is false for an entry that a walk neither enters nor notes. Kept listings leave those out.
func (e rawEntry) concernsWalk() bool {
	return e.mode&(fs.ModeDir|fs.ModeSocket) != 0 || mayMatter(e.name)
}

// mayMatter rules out most names by their first letters.
func mayMatter(name []byte) bool {
	switch name[0] {
	case '.':
		return true
	case 'h', 'H', 'l', 'L':
		return len(name) > 1 && (name[1]|0x20 == 'e' || name[1] >= utf8.RuneSelf)
	}
	return name[0] >= utf8.RuneSelf
}
