package workspace

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/pathname"
)

// scanRepositories protects every repository whose git could meet the
// workspace's files. It returns the enclosing work tree, if the workspace is none.
func (s *scanner) scanRepositories(found *findings) (enclosing string) {
	s.userConfig = s.loadConfig(userConfigs(s.Home)...)
	above := enclosingTrees(s.Root)
	if len(above) > 0 && !slices.Contains(found.trees, s.Root) {
		enclosing = above[0]
	}
	// Outer trees come first, so that a submodule's directory is met as part of its parent's.
	slices.Sort(found.trees)
	found.trees = append(found.trees, above...)
	seen := map[string]bool{}
	for len(found.trees) > 0 {
		tree := found.trees[0]
		if found.trees = found.trees[1:]; seen[tree] {
			continue
		}
		seen[tree] = true
		if repo, ok := s.scanTree(tree); ok {
			for _, dir := range repo.unwalked(s.Root, found.skipped) {
				if resolve(s.Root, dir).direct() {
					found.add(walk{dependencies: true}.run(dir))
				}
			}
		}
	}
	for _, dir := range found.heads {
		if !s.gitDirs[dir] && isGitDir(dir) {
			s.scanBare(dir)
		}
	}
	for dir, kind := range s.grants {
		if kind == GitWritable && s.restrictions[dir].Why == whyGitDir {
			delete(s.restrictions, dir)
		}
	}
	return enclosing
}

// scanBare protects only the control files, since a bare repository is often a test's fixture.
func (s *scanner) scanBare(dir string) {
	s.scanRepository(repositoryAt(dir, dir, s.followGit))
	// Without one of these, the next run would not know the config for what it is.
	if s.restrictions[filepath.Join(dir, "config")].Kind == ReadOnly {
		return
	}
	const why = "a repository that holds credentials"
	s.protect(filepath.Join(dir, "HEAD"), why)
	for _, path := range []string{filepath.Join(dir, "objects"), filepath.Join(dir, "refs")} {
		if !listed(s.Write, dir) {
			s.protect(path, why)
		}
		s.baseline.add(factFolder, path, "", "")
	}
}

// git reads the user's ignore file only if no command could have chosen it.
func (s *scanner) git() Git {
	git := Git{Dirs: map[string]string{}}
	for tree, repo := range s.repositories {
		git.Dirs[tree] = repo.dir
	}
	ignore := cmp.Or(expandHome(lastValue(s.userConfig, "core", "excludesfile"), s.Home),
		filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(s.Home, ".config")), "git", "ignore"))
	if text, err := readSmall(ignore); err == nil && filepath.IsAbs(ignore) {
		r := resolve("", ignore)
		if !s.inArea(r.end) && !slices.ContainsFunc(r.links, func(l link) bool { return s.inArea(l.path) }) {
			git.Ignore = text
		}
	}
	return git
}

func (s *scanner) followGit(path string) route { return s.follow(path, whyGitDir) }

func (s *scanner) scanTree(tree string) (repository, bool) {
	s.baseline.add(factTree, tree, "", "")
	dotGit := s.followGit(filepath.Join(tree, ".git"))
	if dotGit.err == nil && !dotGit.mode.IsDir() {
		// Naming a pointer file allows commits, not pointing it elsewhere.
		s.protected[dotGit.end] = true
		s.restrict(Entry{Path: dotGit.end, Kind: ReadOnly, Why: whyGitFile})
	}
	repo, ok := locate(tree, s.followGit)
	if !ok {
		return repo, false
	}
	s.repositories[tree] = repo
	commits := listed(s.Write, dotGit.end) || listed(s.Write, filepath.Join(tree, ".git"))
	outside := !pathname.Within(repo.dir, s.Root)
	switch {
	case outside && tree == s.Root && repo.claimsTree():
		s.grant(repo.common, commits)
	case commits && dotGit.end != repo.common && pathname.Within(repo.common, s.Root) && !pathname.Within(tree, repo.common) &&
		(tree == s.Root && isGitDir(repo.common) || repo.claimsTree()):
		s.grant(repo.common, true)
	}
	for _, dir := range []string{repo.common, repo.dir} {
		_, granted := s.grants[dir]
		owned := s.gitDirs[dir] || dir != repo.common && repo.isLinked()
		if !granted && !owned && !listed(s.Write, dir) && !pathname.Within(tree, dir) && !pathname.Within(s.Root, dir) {
			s.restrict(Entry{Path: dir, Kind: ReadOnly, Why: whyGitDir})
		}
	}
	s.scanRepository(repo)
	return repo, true
}

// grant opens the git directory of a linked worktree or a submodule.
func (s *scanner) grant(dir string, commits bool) {
	kind := GitReadable
	if commits || listed(s.Write, dir) {
		kind = GitWritable
	}
	if !pathname.Within(s.Root, dir) {
		s.grants[dir] = kind
		return
	}
	// The worktrees lie inside a bare repository, and the others must stay out of sight.
	part := func(kind Kind, names ...string) {
		for _, name := range names {
			if r := resolve(dir, filepath.Join(dir, name)); r.direct() && !pathname.Within(s.Root, r.end) {
				s.grants[r.end] = kind
			}
		}
	}
	part(GitReadable, "HEAD", "config", "hooks", "info", "packed-refs", "shallow")
	part(kind, "objects", "refs", "reftable", "logs", "worktrees")
}

func (s *scanner) scanRepository(repo repository) {
	settings := slices.Concat(s.userConfig, s.scanGitDir(repo.common))
	if repo.dir != repo.common {
		s.scanGitDir(repo.dir)
		settings = append(settings, s.loadConfig(filepath.Join(repo.dir, "config.worktree"))...)
	}
	for _, path := range repo.hookPaths(settings, s.Home) {
		s.protect(path, whyHooks)
	}
}

// scanGitDir protects the control files of a git directory and of those in it.
// It returns the directory's settings.
func (s *scanner) scanGitDir(dir string) []setting {
	settings := s.loadConfig(filepath.Join(dir, "config"), filepath.Join(dir, "config.worktree"))
	if s.gitDirs[dir] {
		return settings
	}
	s.gitDirs[dir] = true
	for _, name := range controlFiles {
		s.protect(filepath.Join(dir, name), whyControl(name))
	}
	layout := readLayout(dir, false, func(string) {})
	for _, path := range layout.private {
		s.hide(path, whyTokens)
	}
	for _, folder := range layout.unlisted {
		s.hideUnlisted(folder)
	}
	for _, nested := range layout.nested {
		s.scanGitDir(nested)
	}
	return settings
}

func whyControl(name string) string {
	switch name {
	case "hooks":
		return whyHooks
	case "config", "config.worktree":
		return whyGitConfig
	}
	return whyGitFile
}

// loadConfig reads configuration, and protects and redacts each file of it.
func (s *scanner) loadConfig(paths ...string) []setting {
	return configLoader{home: s.Home, visit: func(file configFile) {
		if errors.Is(file.err, errNotRegular) && !s.inArea(file.path) {
			return // such as /dev/null
		}
		s.protect(file.path, whyGitConfig)
		if isAbsent(file.err) || errors.Is(file.err, errNotRegular) {
			return
		}
		text, changed := redactConfig(file)
		if !changed && file.err == nil {
			return
		}
		switch r := resolve(s.Root, file.path); {
		case r.err != nil, s.shown(r.end):
		case changed:
			s.restrict(Entry{Path: r.end, Kind: Redacted, Content: []byte(text), Why: whyTokens})
		default:
			s.hide(r.end, "git configuration that cannot be checked for credentials")
		}
	}}.load(paths...)
}

// recordGitDirs notes what was in the git directories that the command can write.
func (s *scanner) recordGitDirs() {
	for dir := range s.gitDirs {
		s.baseline.add(factGitDir, dir, inodeOf(dir), "")
		_, restricted := s.restrictions[dir]
		if (restricted || !s.writable(dir)) && (!anyWithin(dir, s.Write) || pathname.Within(s.Root, dir)) {
			continue
		}
		s.baseline.add(factOpen, dir, "", "")
		for _, path := range readLayout(dir, true, func(string) {}).links {
			s.baseline.add(factGitLink, path, "", "")
		}
		for path, digest := range instructions(dir) {
			s.baseline.add(factOrders, path, digest, "")
		}
	}
}
