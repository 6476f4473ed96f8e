package profiles

import (
	"os"
	"path/filepath"
	"strings"
)

// Roots are the absolute directories that a policy's paths start from.
type Roots struct{ Workspace, Home string }

// Abs makes one of a policy's paths absolute and clean. It follows no links.
func (r Roots) Abs(path string) string {
	switch {
	case startsAtHome(path):
		return filepath.Join(r.Home, path[1:])
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	case path != "" && os.IsPathSeparator(path[0]): // on Windows, the top of the current drive
		return filepath.Join(filepath.VolumeName(r.Workspace), path)
	default:
		return filepath.Join(r.Workspace, path)
	}
}

func startsAtHome(path string) bool {
	return path == "~" || len(path) > 1 && path[0] == '~' && os.IsPathSeparator(path[1])
}

// portable spells a path without the machine's own directories.
func (r Roots) portable(path string) string {
	abs := r.Abs(path)
	if rel, ok := below(abs, r.Workspace); ok {
		return "./" + rel
	}
	// What ../x and ~/../x lead to differs between machines; their spelling does not.
	if !startsAtHome(path) && !filepath.IsAbs(path) {
		return filepath.ToSlash(filepath.Clean(path))
	}
	if rel, ok := below(abs, r.Home); ok {
		return "~/" + rel
	}
	if startsAtHome(path) {
		return "~/" + filepath.ToSlash(filepath.Clean("."+path[1:]))
	}
	return filepath.ToSlash(abs)
}

// below returns the slash-separated way from dir to path, if path is dir or inside it.
func below(path, dir string) (string, bool) {
	rel, err := filepath.Rel(dir, path)
	rel = filepath.ToSlash(rel)
	return rel, err == nil && rel != ".." && !strings.HasPrefix(rel, "../")
}

type access int

const (
	hidden access = iota
	readable
	writable
)

// pathRules gives each path that p names its strictest access.
func (p Policy) pathRules(spell func(string) string) map[string]access {
	rules := map[string]access{}
	for level, paths := range [][]string{hidden: p.Hide, readable: p.Read, writable: p.Write} {
		for _, path := range paths {
			if _, stricter := rules[spell(path)]; !stricter {
				rules[spell(path)] = access(level)
			}
		}
	}
	return rules
}
