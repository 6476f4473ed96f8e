package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/pathname"
)

// sweepRepositories disarms every repository that the command made or could write.
func (s *sweeper) sweepRepositories(kept *listings) {
	// Another run can move a repository away, and leave its place to this run's command.
	s.facts[factGitDir] = slices.DeleteFunc(s.facts[factGitDir], func(f fact) bool {
		replaced := s.resolve(f.path).err == nil && inodeOf(f.path) != f.note
		s.known[fact{kind: factGitDir, path: f.path}] = !replaced
		return replaced
	})
	for _, dir := range s.paths(factOpen) {
		if s.resolve(dir).direct() {
			s.sweepGitDir(dir)
		}
	}
	seen := map[string]bool{}
	found := s.walk(walk{except: s.paths(factState), listings: kept}, s.root)
	found.trees = append(found.trees, s.paths(factTree)...)
	// A new dependency folder took far longer to fill than it takes to walk.
	for _, dir := range found.skipped {
		if !s.knew(factSkipped, dir) {
			s.pending = append(s.pending, dir)
		}
	}
	for len(found.trees)+len(found.heads)+len(s.pending) > 0 {
		trees, heads := found.trees, found.heads
		found.trees, found.heads = nil, nil
		for _, dir := range heads {
			s.sweepBare(dir)
		}
		for _, tree := range trees {
			if seen[tree] {
				continue
			}
			seen[tree] = true
			if repo, ok := s.sweepTree(tree); ok {
				s.pending = append(s.pending, repo.unwalked(s.root, found.skipped)...)
			}
		}
		pending := slices.DeleteFunc(s.pending, func(dir string) bool { return !s.resolve(dir).direct() })
		s.pending = nil
		found.add(s.walk(walk{dependencies: true}, pending...))
	}
}

// walk also enters the folders that the command locked or buried.
func (s *sweeper) walk(w walk, dirs ...string) (found findings) {
	hidden, retried := s.paths(factUnlisted), map[string]bool{}
	for len(dirs) > 0 {
		more := w.run(dirs...)
		found.add(more)
		dirs = nil
		for _, dir := range more.unlisted {
			switch {
			case pathname.WithinAny(dir, hidden):
			case len(dir) > longestDir:
				s.unlock(dir, modify)
				s.move(dir, s.root, "a folder too deep to be searched")
			case s.unlock(dir, search) || !retried[dir]:
				retried[dir] = true // another sweep may just have unlocked it
				dirs = append(dirs, dir)
			default:
				s.reportUnlisted(dir)
			}
		}
	}
	return found
}

// reportUnlisted is silent about another user's folder, which the command could not write.
func (s *sweeper) reportUnlisted(dir string) {
	if _, err := list(dir, 1); err != nil && !errors.Is(err, os.ErrPermission) && !isAbsent(err) {
		s.errs = append(s.errs, fmt.Errorf("search for new repositories: %w", err))
	}
}

// isOldGitDir also knows a directory by another spelling of its name.
func (s *sweeper) isOldGitDir(dir string) bool {
	return s.knew(factGitDir, dir) || slices.ContainsFunc(s.facts[factGitDir], func(f fact) bool {
		return strings.EqualFold(f.path, dir) && factsOf(f.path) == factsOf(dir)
	})
}

func (s *sweeper) sweepBare(dir string) {
	if s.isOldGitDir(dir) {
		return
	}
	if s.unlock(dir, search); !isGitDir(dir) {
		return
	}
	if s.knew(factTree, dir) {
		// Git falls back to this when .git is broken. The config and hooks here are the project's.
		s.setAside(filepath.Join(dir, "HEAD"), whyGitFile)
		return
	}
	s.sweepGitDir(dir)
	s.sweepHookPaths(repository{dir, dir, dir})
}

func (s *sweeper) sweepTree(tree string) (repository, bool) {
	if s.knew(factTree, tree) {
		repo, ok := locate(tree, s.resolve)
		if ok && !s.isOldGitDir(repo.dir) && s.areaOf(repo.dir) != "" {
			s.sweepGitDir(repo.dir)
		}
		return repo, ok
	}
	if repo, ok := s.locateNew(tree); ok {
		if !s.isOldGitDir(repo.dir) {
			s.sweepGitDir(repo.dir)
		}
		repo = repositoryAt(tree, repo.dir, s.resolve) // its commondir may have gone
		s.sweepHookPaths(repo)
		return repo, true
	}
	s.move(filepath.Join(tree, ".git"), tree, "a pointer to a repository elsewhere")
	return repository{}, false
}

// locateNew accepts a .git only if it leads, by no link, to where the sweep
// reaches. A link such as /proc/self/cwd would lead git elsewhere.
func (s *sweeper) locateNew(tree string) (repository, bool) {
	direct := true
	repo, ok := locate(tree, func(path string) route {
		r := s.resolve(path)
		direct = direct && len(r.links) == 0
		return r
	})
	return repo, ok && (repo.dir == filepath.Join(tree, ".git") || direct && s.areaOf(repo.dir) != "" && isGitDir(repo.dir))
}

// sweepHookPaths handles a relative core.hooksPath of the user's, which applies
// in a new work tree too.
func (s *sweeper) sweepHookPaths(repo repository) {
	settings := configLoader{home: s.home}.load(append(userConfigs(s.home), repo.configs()...)...)
	for _, path := range repo.hookPaths(settings, s.home) {
		if strings.HasPrefix(path, repo.tree+separator) {
			s.vacate(path, "", whyHooks)
		}
	}
}

// sweepGitDir disarms a git directory that the command made or could write.
func (s *sweeper) sweepGitDir(dir string) {
	if s.swept[dir] {
		return
	}
	s.swept[dir] = true
	layout := readLayout(dir, true, func(folder string) { s.unlock(folder, search) })
	for _, folder := range layout.unlisted {
		s.reportUnlisted(folder)
	}
	// Git writes through links: COMMIT_EDITMSG could lead to any file of the user's.
	for _, path := range layout.links {
		if !s.knew(factGitLink, path) && !s.lifted(path) {
			s.move(path, dir, "a link in git's directory") // among the refs, any name has a meaning
		}
	}
	if !s.isOldGitDir(dir) {
		s.sweepControlFiles(dir)
	}
	for path, digest := range instructions(dir) {
		if !slices.Contains(s.facts[factOrders], fact{kind: factOrders, path: path, note: digest}) {
			s.setAside(path, "instructions for git's next command")
		}
	}
	s.sweepIndex(repositoryAt(dir, dir, s.resolve))
	for _, nested := range layout.nested {
		if !s.isOldGitDir(nested) {
			s.sweepGitDir(nested)
		}
	}
}

func (s *sweeper) sweepControlFiles(dir string) {
	repo := repository{dir, dir, dir}
	if commondir := filepath.Join(dir, "commondir"); exists(commondir) {
		repo.common = filepath.Dir(filepath.Dir(dir))
		if readPointer(commondir) != "../.." || !repo.isLinked() || s.areaOf(dir) == dir || !isGitDir(repo.common) {
			repo.common = dir
			s.setAside(commondir, whyGitFile)
		} else if !s.isOldGitDir(repo.common) {
			s.sweepGitDir(repo.common)
		}
	}
	s.cleanConfig(repo, filepath.Join(dir, "config"))
	s.cleanConfig(repo, filepath.Join(dir, "config.worktree"))
	hooks := filepath.Join(dir, "hooks")
	harmless := true
	err := readDir(hooks, func(e rawEntry) bool {
		harmless = e.mode.IsRegular() && strings.HasSuffix(string(e.name), ".sample")
		return harmless
	})
	if !harmless || err != nil && !isAbsent(err) {
		s.setAside(hooks, whyHooks)
	}
}

// cleanConfig replaces a configuration file with its inert settings.
func (s *sweeper) cleanConfig(repo repository, path string) {
	file := readConfig(path)
	if isAbsent(file.err) {
		return
	}
	kept := slices.DeleteFunc(slices.Clone(file.settings), func(v setting) bool {
		if v.is("core", "worktree") {
			return !s.isOwnTree(repo, v.value)
		}
		return !isInert(v)
	})
	// Under a second name, such as COMMIT_EDITMSG, git itself could be made to rewrite it.
	if file.err == nil && len(kept) == len(file.settings) && !factsOf(path).shared {
		return
	}
	if !s.setAside(path, "git configuration that could run commands") || len(kept) == 0 {
		return
	}
	s.change("rewrite", path, func(root *os.Root, name string) error {
		out, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = out.WriteString(formatConfig(kept))
		return errors.Join(err, out.Close())
	})
}

// isOwnTree accepts the core.worktree of a submodule: a folder whose .git leads back.
func (s *sweeper) isOwnTree(repo repository, value string) bool {
	r := s.resolve(anchor(repo.dir, value))
	if !r.direct() || !pathname.Within(r.end, s.root) || slices.ContainsFunc(strings.Split(r.end[len(s.root):], separator), isUnwalked) {
		return false
	}
	back, ok := s.locateNew(r.end)
	return ok && back.dir == repo.dir
}

func isUnwalked(name string) bool { return fold(name) == ".git" || isDependencyFolder(name) }

// sweepIndex sets aside an index with a submodule where git would never put
// one, but where its status would still look: in .git, or outside the work tree.
func (s *sweeper) sweepIndex(repo repository) {
	forged := false
	err := repo.readIndex(func(e indexEntry) {
		if (e.gitlink || e.sparse) && len(e.name) > 0 {
			steps := e.steps()
			forged = forged || !filepath.IsLocal(string(e.name)) || slices.Contains(steps, ".git") || slices.Contains(steps, "..")
		}
	})
	if forged || err != nil && !isAbsent(err) {
		s.setAside(filepath.Join(repo.dir, "index"), "an index that git did not write")
	}
}
