package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/pathname"
)

// smallWorkspace is the number of files up to which asking each for its link
// count is cheaper than looking through the home directory.
const smallWorkspace = 1000

func (s *scanner) noteShared(e Entry) {
	facts := factsOf(e.Path)
	if old, ok := s.shared[facts.identity]; facts.shared && (!ok || old.Kind != Hidden && e.Kind != ReadOnly) {
		s.shared[facts.identity] = e
	}
}

// scanHardLinks treats every other name of a restricted or private file like the file.
func (s *scanner) scanHardLinks(found findings) {
	small := len(found.files) < smallWorkspace && len(found.skipped) == 0
	if !small || slices.ContainsFunc(found.files, func(path string) bool { return factsOf(path).shared }) {
		for _, path := range s.privateFiles() {
			if !s.shown(path) {
				s.noteShared(Entry{Path: path, Kind: Hidden, Why: whyHomeLink})
			}
		}
	}
	if len(s.shared) == 0 {
		return
	}
	inodes := map[uint64]bool{}
	for id := range s.shared {
		inodes[id.inode] = true
	}
	aliases := walk{inodes: inodes}.run(s.Root)
	for _, dir := range aliases.unlisted {
		s.hideUnlisted(dir)
	}
	var private []node
	for _, path := range aliases.files {
		e, ok := s.shared[factsOf(path).identity]
		switch {
		case !ok, e.Path == path, listed(s.Write, path):
		case e.Why == whyHomeLink:
			private = append(private, node{path: path})
		case e.Kind == ReadOnly || !s.shown(path):
			e.Path = path
			s.restrict(e)
		}
	}
	s.conceal(private, whyHomeLink)
}

// privateFiles lists the known credentials, and the files near the top of
// home's dot-entries, which is where unknown tools keep theirs.
func (s *scanner) privateFiles() (paths []string) {
	var known, dotted []string
	for _, path := range s.Credentials {
		if !exists(path) {
			continue
		}
		if r := resolve("", path); r.mode.IsDir() {
			known = append(known, r.end)
		} else {
			paths = append(paths, r.end)
		}
	}
	for _, n := range shallowFiles(known, func(n node) bool { return n.path == s.Root }) {
		paths = append(paths, n.path)
	}
	if s.Home == "" {
		return paths
	}
	skip := func(n node) bool {
		return n.mode.IsDir() && isStore(fold(n.name)) || s.inArea(n.path) || pathname.WithinAny(n.path, s.Read)
	}
	top, _ := list(resolve("", s.Home).end, 4096) // without a home there is nothing to find
	for _, n := range top {
		switch {
		case !strings.HasPrefix(n.name, "."), skip(n):
		case n.mode.IsRegular():
			paths = append(paths, n.path)
		case n.mode.IsDir():
			dotted = append(dotted, n.path)
		}
	}
	if config := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(config) && !slices.Contains(dotted, config) {
		dotted = append(dotted, config)
	}
	for _, n := range shallowFiles(dotted, skip) {
		paths = append(paths, n.path)
	}
	return paths
}

// isStore names the folders from which package managers, compilers' caches and
// git make hard links on purpose.
func isStore(name string) bool {
	switch strings.TrimPrefix(name, ".") {
	case "git", "objects", "npm", "pnpm", "yarn", "bun", "uv", "store", "registry", "repository", "pkg", "pkgs", "packages",
		"envs", "virtualenvs", "versions", "toolchains", "installs", "rustup", "nvm", "pyenv", "rbenv", "sdkman",
		"bin", "lib", "include", "extensions", "containers", "trash":
		return true
	}
	return isDependencyFolder(name) || strings.Contains(name, "cache")
}

// shallowFiles lists the files and links in dirs, the shallowest first, at a
// cost that is bounded whatever the folders hold.
func shallowFiles(dirs []string, skip func(node) bool) (files []node) {
	const maxDepth, maxPerDir, maxDirs, maxFiles = 4, 256, 256, 2048
	budget := maxDirs
	for range maxDepth {
		var next []string
		for _, dir := range dirs {
			if budget--; budget < 0 || len(files) >= maxFiles {
				return files
			}
			nodes, _ := list(dir, maxPerDir) // what sbx cannot list, it cannot compare
			for _, n := range nodes {
				switch {
				case skip(n):
				case n.mode.IsDir():
					next = append(next, n.path)
				default:
					files = append(files, n)
				}
			}
		}
		dirs = next
	}
	return files
}
