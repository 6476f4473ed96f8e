// Package toolchain knows the developer tools of the host: where they are
// installed, which registries they use, where they keep credentials, and how to
// configure them inside a sandbox.
package toolchain

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
)

// Host is the machine as the caller of sbx sees it.
type Host struct {
	Home   string
	Getenv func(string) string
	// Writable reports whether the sandbox can change the host's file at a
	// canonical path. Nothing found in or through such a place is trusted.
	Writable func(path string) bool
	// CacheDir keeps registry answers between runs. Empty means no cache.
	CacheDir string
}

// Link is a symlink to recreate inside the sandbox. Path's directory and
// Target are canonical.
type Link struct{ Path, Target string }

// LookPath finds a program on PATH, passing over relative entries and all that
// the sandbox could have written or redirected.
func (h Host) LookPath(name string) (string, error) {
	r := h.resolver()
	for _, dir := range h.pathEntries() {
		if file, err := exec.LookPath(filepath.Join(dir, name)); err == nil && r.resolve(file).trusted() {
			return file, nil // as spelt, since multi-call programs go by their name
		}
	}
	return "", hint.Errorf("install "+name+" outside the workspace and put it on PATH", "%s: %w", name, exec.ErrNotFound)
}

func (h Host) pathEntries() []string {
	return slices.DeleteFunc(filepath.SplitList(h.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// expand turns a slash-separated path that may start with ~ or $VARIABLE into
// an absolute one. It gives "" if the variable is unset or relative.
func (h Host) expand(pattern string) string {
	first, rest, _ := strings.Cut(pattern, "/")
	switch {
	case first == "~":
		pattern = h.Home + "/" + rest
		if h.Home == "" {
			return ""
		}
	case strings.HasPrefix(first, "$"):
		value := h.Getenv(first[1:])
		if value == "" {
			return ""
		}
		pattern = value + "/" + rest
	}
	if !filepath.IsAbs(pattern) {
		return ""
	}
	return filepath.Clean(pattern)
}

func (h Host) expandAll(patterns ...string) []string {
	paths := make([]string, 0, len(patterns))
	for _, pattern := range patterns {
		if path := h.expand(pattern); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// place is where a path leads.
type place struct {
	path    string // canonical; empty if there is nothing there
	mode    fs.FileMode
	links   []Link // followed on the way
	tainted bool   // the way passes something that the sandbox can write
}

func (p place) trusted() bool { return p.path != "" && !p.tainted }

// resolver follows paths one name at a time, because where a link lies matters
// as much as where it leads. It remembers each step: PATH entries share most.
type resolver struct {
	writable func(string) bool
	steps    map[string]place
}

func (h Host) resolver() *resolver {
	return &resolver{writable: h.Writable, steps: map[string]place{}}
}

func (r *resolver) resolve(path string) place {
	if !filepath.IsAbs(path) {
		return place{}
	}
	return r.walk("", path)
}

// walk resolves path, which if relative starts at the canonical directory dir.
func (r *resolver) walk(dir, path string) place {
	at := place{path: dir, mode: fs.ModeDir}
	if filepath.IsAbs(path) {
		volume := filepath.VolumeName(path)
		at.path, path = volume+string(filepath.Separator), path[len(volume):]
	}
	for name := range strings.SplitSeq(filepath.ToSlash(path), "/") {
		if name == "" || name == "." {
			continue
		}
		child := strings.TrimSuffix(at.path, string(filepath.Separator)) + string(filepath.Separator) + name
		if name == ".." {
			child = filepath.Dir(at.path)
		}
		next := r.step(child)
		at = place{next.path, next.mode, append(at.links, next.links...), at.tainted || next.tainted}
		if at.path == "" {
			break
		}
	}
	return at
}

// step resolves the last name of a path whose directory is canonical.
func (r *resolver) step(path string) place {
	if known, ok := r.steps[path]; ok {
		return known
	}
	r.steps[path] = place{} // a loop of links finds this, and ends
	var to place
	if info, err := os.Lstat(path); err == nil {
		to = place{path: storedName(path), mode: info.Mode()}
	}
	if to.mode&(fs.ModeSymlink|fs.ModeIrregular) != 0 { // a Windows junction is irregular
		to = place{}
		if target, err := os.Readlink(path); err == nil {
			to = r.walk(filepath.Dir(path), target)
			to.links = append(to.links, Link{path, to.path})
		}
	}
	to.tainted = to.tainted || r.writable(path) || to.path != path && to.path != "" && r.writable(to.path)
	r.steps[path] = to
	return to
}

// storedName undoes Windows's short names and changes of letter case.
func storedName(path string) string {
	if runtime.GOOS == "windows" {
		if stored, err := filepath.EvalSymlinks(path); err == nil {
			return stored
		}
	}
	return path
}
