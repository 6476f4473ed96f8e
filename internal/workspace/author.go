package workspace

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Author returns the name and address that git would commit with in root.
// Either is empty if git's configuration does not set it.
func Author(root, home string) (name, email string) {
	files := userConfigs(home)
	repo, found := locate(root, from(root))
	if !found {
		if above := enclosingTrees(root); len(above) > 0 {
			repo, found = locate(above[0], from(above[0]))
		}
	}
	if found {
		files = append(files, repo.configs()...)
	}
	settings := configLoader{home: home, applies: func(condition, file string) bool {
		return found && repo.meets(condition, file, home)
	}}.load(files...)
	return lastValue(settings, "user", "name"), lastValue(settings, "user", "email")
}

// meets evaluates the condition of an includeIf section in file.
func (r repository) meets(condition, file, home string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	switch kind {
	case "gitdir", "gitdir/i":
		if pattern = expandHome(pattern, home); strings.HasPrefix(pattern, "./") {
			pattern = filepath.Join(filepath.Dir(file), pattern)
		} else if !filepath.IsAbs(pattern) {
			pattern = "**/" + pattern
		}
		dir := r.dir
		if kind == "gitdir/i" {
			pattern, dir = fold(pattern), fold(dir)
		}
		return matchGlob(filepath.ToSlash(pattern), filepath.ToSlash(dir))
	case "onbranch":
		branch, ok := strings.CutPrefix(readPointer(filepath.Join(r.dir, "HEAD")), "ref: refs/heads/")
		return ok && matchGlob(pattern, branch)
	case "hasconfig":
		pattern, ok := strings.CutPrefix(pattern, "remote.*.url:")
		return ok && slices.ContainsFunc(readConfig(filepath.Join(r.common, "config")).settings, func(s setting) bool {
			return s.section == "remote" && s.name == "url" && matchGlob(pattern, s.value)
		})
	}
	return false
}

// matchGlob is path.Match with "**" for any number of steps.
func matchGlob(pattern, name string) bool {
	steps := strings.Split(name, "/")
	reached := make([]bool, len(steps)+1) // reached[n]: the pattern so far matches n steps
	reached[0] = true
	for part := range strings.SplitSeq(pattern, "/") {
		next := make([]bool, len(reached))
		for n := range reached {
			if part == "**" {
				next[n] = reached[n] || n > 0 && next[n-1]
			} else if n > 0 && reached[n-1] {
				next[n], _ = path.Match(part, steps[n-1])
			}
		}
		reached = next
	}
	return reached[len(steps)]
}
