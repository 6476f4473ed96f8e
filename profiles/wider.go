package profiles

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/sbx-run/sbx/internal/pathname"
)

// Wider lists, in words, what p allows beyond old. An empty list means that p
// is no wider. It judges by what the settings cover, and where that depends on
// the machine it answers "wider".
//
// Paths are compared as written. If they may pass symlinks, resolve them first.
// credentials adds to the paths that are hidden unless a rule names them: those
// in the workspace, in /etc and below a dot are assumed to be.
func (p Policy) Wider(old Policy, r Roots, credentials ...string) ([]string, error) {
	now, err := p.parse()
	if err != nil {
		return nil, err
	}
	before, err := old.parse()
	if err != nil {
		return nil, fmt.Errorf("the old policy: %w", err)
	}
	var w widenings
	if err := w.network(now, before, old.Env); err != nil {
		return nil, err
	}
	w.paths(p, old, r, credentials)
	w.limits(p, old)
	w.settings(p, old, r)
	return sortedSet(w), nil
}

type widenings []string

func (w *widenings) addIf(wider bool, format string, args ...any) {
	if wider {
		*w = append(*w, fmt.Sprintf(format, args...))
	}
}

func (w *widenings) settings(p, old Policy, r Roots) {
	for _, entry := range p.Env {
		w.addIf(!slices.Contains(old.Env, entry), "passes the variable %s", variableName(entry))
	}
	for _, path := range p.Sockets {
		same := func(other string) bool { return r.Abs(other) == r.Abs(path) }
		w.addIf(!slices.ContainsFunc(old.Sockets, same), "reaches the socket %q", r.Abs(path))
	}
	for _, port := range p.Publish {
		w.addIf(!slices.Contains(old.Publish, port), "publishes port %d", port)
	}
	for _, port := range p.HostPorts {
		w.addIf(!slices.Contains(old.HostPorts, port), "reaches the host's port %d", port)
	}
	w.addIf(p.Home != "" && (old.Home == "" || r.Abs(p.Home) != r.Abs(old.Home)), "keeps its home in %q", r.Abs(p.Home))
	// Going back to the default may widen too: it shows the host's toolchains,
	// or leaves a stronger runtime.
	w.addIf(p.Image != old.Image, "changes the image to %s", cmp.Or(p.Image, "the default"))
	w.addIf(p.Runtime != old.Runtime, "changes the runtime to %s", cmp.Or(p.Runtime, "the default"))
	w.addIf(p.Setup != old.Setup, "changes the set-up line")
	w.addIf(p.ProxyCommand != old.ProxyCommand && p.ProxyCommand != "", "changes the proxy command")
}

func (w *widenings) limits(p, old Policy) {
	w.addIf(looser(p.Timeout, old.Timeout), "lifts the timeout of %v", old.Timeout)
	w.addIf(looser(p.Memory, old.Memory), "lifts the memory limit of %s", units.BytesSize(float64(old.Memory)))
	w.addIf(looser(p.PIDs, old.PIDs), "lifts the limit of %d processes", old.PIDs)
	w.addIf(looser(p.CPUs, old.CPUs), "lifts the limit of %v CPUs", old.CPUs)
}

func looser[T time.Duration | int64 | int | float64](limit, old T) bool {
	return old != 0 && (limit == 0 || limit > old)
}

// paths compares access at each path that either policy names, since access
// changes nowhere else.
func (w *widenings) paths(p, old Policy, r Roots, credentials []string) {
	w.addIf(p.ReadHost && !old.ReadHost, "reads the rest of the host")
	named, oldNamed := p.pathRules(r.Abs), old.pathRules(r.Abs)
	now, before := p.withWritableRoots(named, r), old.withWritableRoots(oldNamed, r)
	for _, path := range slices.Concat(slices.Collect(maps.Keys(now)), slices.Collect(maps.Keys(before))) {
		// With no rule a path is at most readable, as a system directory is,
		// and at least absent.
		floor := hidden
		if old.ReadHost && !slices.ContainsFunc(privateDirs, func(dir string) bool { return pathname.Within(path, dir) || pathname.Within(dir, path) }) {
			floor = readable
		}
		is, was := deepest(now, path, readable), deepest(before, path, floor)
		if _, ok := named[path]; ok && (r.guarded(path) || pathname.WithinAny(path, credentials)) {
			was = oldNamed[path] // hidden, unless the old policy lifted the same protection
		}
		w.addIf(is > was, "%s %q", []string{readable: "reads", writable: "writes", hidden: ""}[is], path)
	}
}

func (p Policy) withWritableRoots(rules map[string]access, r Roots) map[string]access {
	all := map[string]access{r.Abs("."): writable, r.Abs(p.Home): writable} // no Home is the workspace again
	maps.Copy(all, rules)
	return all
}

func deepest(rules map[string]access, path string, otherwise access) access {
	for {
		if level, ok := rules[path]; ok {
			return level
		}
		if path == filepath.Dir(path) {
			return otherwise
		}
		path = filepath.Dir(path)
	}
}

// privateDirs are not the host's, even under ReadHost.
var privateDirs = []string{"/run", "/tmp", "/var/run", "/var/tmp", "/var/folders", "/private", "/dev", "/proc", "/sys"}

// guarded reports whether a default protection may apply at path, which a rule
// that names the path would lift: a protected name in the workspace, or a
// credential in home's settings or in /etc.
func (r Roots) guarded(path string) bool {
	if rel, ok := below(path, r.Workspace); ok {
		return rel != "."
	}
	rel, inHome := below(path, r.Home)
	top, _, _ := strings.Cut(strings.ToLower(rel), "/")
	return inHome && (top == "library" || top == "appdata" || top == "_netrc") ||
		strings.Contains(filepath.ToSlash(path), "/.") || pathname.Within(path, "/etc") || pathname.Within(path, "/private/etc")
}
