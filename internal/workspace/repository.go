package workspace

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/pathname"
)

// controlFiles decide what git runs, or where it looks for what does.
var controlFiles = []string{"config", "config.worktree", "commondir", "gitdir", "hooks"}

// hookNames are the hooks of githooks(5) that a client runs.
var hookNames = []string{
	"applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit",
	"prepare-commit-msg", "commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge",
	"pre-push", "reference-transaction", "pre-auto-gc", "post-rewrite", "sendemail-validate", "post-index-change",
}

// repository says where git keeps a work tree's files. The paths are canonical.
type repository struct {
	tree   string // for a bare repository, dir
	dir    string // holds HEAD and the index
	common string // holds objects, config and hooks; differs from dir in a linked worktree
}

// locate finds a work tree's repository as git does, taking each step with follow.
func locate(tree string, follow func(path string) route) (repository, bool) {
	r := follow(filepath.Join(tree, ".git"))
	if r.err == nil && r.mode.IsRegular() {
		target, ok := strings.CutPrefix(readPointer(r.end), "gitdir: ")
		if !ok {
			return repository{}, false
		}
		r = follow(anchor(tree, target))
	}
	if r.err != nil || !r.mode.IsDir() {
		return repository{}, false
	}
	return repositoryAt(tree, r.end, follow), true
}

func repositoryAt(tree, dir string, follow func(path string) route) repository {
	repo := repository{tree, dir, dir}
	if target := readPointer(filepath.Join(dir, "commondir")); target != "" {
		if r := follow(anchor(dir, target)); r.err == nil && r.mode.IsDir() {
			repo.common = r.end
		}
	}
	return repo
}

// from returns a follow function that only resolves.
func from(canonical string) func(string) route {
	return func(path string) route { return resolve(canonical, path) }
}

// readPointer returns the one line of a file, or "".
func readPointer(path string) string {
	text, _ := readSmall(path)
	return strings.TrimRight(text, "\r\n")
}

// enclosingTrees lists the work trees above dir, the nearest first.
func enclosingTrees(dir string) (trees []string) {
	for above := range ancestors(dir) {
		if exists(filepath.Join(above, ".git")) {
			trees = append(trees, above)
		}
	}
	return trees
}

// isGitDir holds for every directory that git would take for a repository.
func isGitDir(dir string) bool {
	has := func(name string) bool { return exists(filepath.Join(dir, name)) }
	head, err := os.Lstat(filepath.Join(dir, "HEAD"))
	return err == nil && !head.IsDir() && (has("objects") && has("refs") || has("commondir"))
}

func (r repository) configs() []string {
	return []string{filepath.Join(r.common, "config"), filepath.Join(r.dir, "config.worktree")}
}

// isLinked reports whether dir lies where git keeps the worktrees of common.
func (r repository) isLinked() bool {
	return filepath.Dir(r.dir) == filepath.Join(r.common, "worktrees")
}

// claimsTree reports whether the git directory points back at the work tree.
// Anyone can write a .git file, but only the directory's owner can answer it.
func (r repository) claimsTree() bool {
	leadsTo := func(target, want string) bool {
		back := resolve(r.dir, anchor(r.dir, target))
		return target != "" && back.err == nil && pathname.Same(back.end, want)
	}
	if !isGitDir(r.common) {
		return false
	}
	if r.dir != r.common {
		// The last step is not followed: the work tree's owner could have made it a link.
		dir, name := filepath.Split(readPointer(filepath.Join(r.dir, "gitdir")))
		return r.isLinked() && name == ".git" && leadsTo(dir, r.tree)
	}
	return slices.ContainsFunc(r.configs(), func(path string) bool {
		return leadsTo(lastValue(readConfig(path).settings, "core", "worktree"), r.tree)
	})
}

func (r repository) readIndex(visit func(indexEntry)) error {
	settings, hashSize := readConfig(filepath.Join(r.common, "config")).settings, 20
	if lastValue(settings, "core", "repositoryformatversion") == "1" && lastValue(settings, "extensions", "objectformat") == "sha256" {
		hashSize = 32
	}
	return readIndex(r.dir, hashSize, visit)
}

// unwalked lists the places that git's status enters but a walk, which skipped
// these folders, did not: submodules in them, and what a sparse index leaves out.
func (r repository) unwalked(root string, skipped []string) (dirs []string) {
	if !anyWithin(r.tree, skipped) {
		return nil
	}
	err := r.readIndex(func(e indexEntry) {
		if e.sparse || e.gitlink && slices.ContainsFunc(e.steps(), isDependencyFolder) {
			if dir := filepath.Join(r.tree, string(e.name)); pathname.Within(dir, root) {
				dirs = append(dirs, dir)
			}
		}
	})
	if err != nil && !isAbsent(err) {
		return slices.Clone(skipped)
	}
	return dirs
}

// hookPaths lists where the settings tell git to find programs. It takes every
// value, since which one wins can depend on the branch.
func (r repository) hookPaths(settings []setting, home string) (paths []string) {
	for _, s := range settings {
		isMonitor := s.is("core", "fsmonitor") && strings.Contains(s.value, "/")
		if s.value == "" || !isMonitor && !s.is("core", "hookspath") {
			continue
		}
		path := anchor(r.tree, expandHome(s.value, home))
		if !pathname.Within(r.tree, filepath.Clean(path)) {
			paths = append(paths, path)
			continue
		}
		for _, name := range hookNames { // the folder is the project itself
			paths = append(paths, anchor(path, name))
		}
	}
	return paths
}

// gitLayout is the inside of a git directory.
type gitLayout struct {
	nested   []string // the git directories of submodules and linked worktrees
	links    []string
	private  []string // sockets, and files that were set aside
	unlisted []string
}

// readLayout looks through a git directory. Only a thorough look finds the
// links among refs and logs. It calls enter before it lists a folder.
func readLayout(dir string, thorough bool, enter func(string)) (layout gitLayout) {
	var search func(folder string, holdsGitDirs bool)
	search = func(folder string, holdsGitDirs bool) {
		enter(folder)
		nodes, err := list(folder, math.MaxInt)
		if err != nil && !isAbsent(err) {
			layout.unlisted = append(layout.unlisted, folder)
		}
		// Any one file marks a git directory, and the search goes on below it, so
		// neither removing nor adding files takes a directory out of sight.
		if holdsGitDirs && slices.ContainsFunc(nodes, marksGitDir) {
			layout.nested = append(layout.nested, folder)
			for _, n := range nodes {
				if n.mode.IsDir() && !isOwnFolder(fold(n.name)) {
					search(n.path, true)
				}
			}
			return
		}
		for _, n := range nodes {
			top := ""
			if folder == dir {
				top = fold(n.name)
			}
			switch {
			case isLink(n.mode) && !strings.Contains(top, asideMark):
				layout.links = append(layout.links, n.path)
			case n.mode&fs.ModeSocket != 0, n.mode.IsRegular() && strings.Contains(top, asideMark):
				layout.private = append(layout.private, n.path)
			case !n.mode.IsDir(), top == "objects", top == "hooks", strings.Contains(top, asideMark):
			case holdsGitDirs, top == "modules", top == "worktrees":
				search(n.path, true)
			case thorough && (folder != dir || isGitFolder(top)):
				search(n.path, false)
			}
		}
	}
	search(dir, false)
	return layout
}

func marksGitDir(n node) bool {
	name := fold(n.name)
	return !n.mode.IsDir() && (name == "head" || name == "config" || name == "commondir")
}

// isOwnFolder lists the folders that belong to the git directory around them.
func isOwnFolder(name string) bool {
	return isGitFolder(name) || strings.Contains(name, asideMark) ||
		slices.Contains([]string{"objects", "hooks", "modules", "worktrees", "lfs"}, name)
}

// isGitFolder lists the folders in which git writes to files that are already there.
func isGitFolder(name string) bool {
	switch name {
	case "refs", "logs", "info", "reftable", "rr-cache", "rebase-merge", "rebase-apply", "sequencer":
		return true
	}
	return false
}
