package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/pathname"
)

// Grants is what a sandbox needs, beyond the system directories, for the tools
// on the host's PATH to work when HOME is a different, empty directory.
type Grants struct {
	Read  []string // canonical, existing, sorted, none below another
	Hide  []string // settings below Read that may hold a token, besides Credentials; canonical, existing
	Links []Link   // the symlinks, outside those, that PATH's spelling passes
	Env   map[string]string
}

// Discover works out the grants for the host's PATH. An entry grants itself,
// and more only if it belongs to a known layout.
func Discover(h Host) Grants {
	d := &discovery{Host: h, resolver: h.resolver(), seen: map[string]bool{}}
	d.Env = map[string]string{}
	// Spelling paths from the canonical home lets most be compared without I/O.
	if home := d.resolve(h.Home); home.path != "" {
		d.Home = home.path
	}
	d.credentials = Credentials(d.Host)
	for _, dir := range d.expandAll(sharedDirs...) {
		d.shared = append(d.shared, dir, d.resolve(dir).path)
	}
	d.findManagers()

	farms := d.expandAll(linkFarms...)
	for _, entry := range h.pathEntries() {
		dir := d.resolve(entry)
		if !dir.mode.IsDir() || !d.grant(dir) {
			continue
		}
		d.grantLayout(dir.path)
		if slices.Contains(farms, dir.path) || slices.Contains(farms, entry) {
			d.followLinks(dir.path)
		}
	}
	d.grantUserSite()
	d.grantVariables()
	return d.finish()
}

type discovery struct {
	Host
	*resolver
	Grants
	credentials, shared []string // never granted
	suspects            []string // hidden if they exist
	managers            []foundManager
	seen                map[string]bool // directories and files that are dealt with
}

type foundManager struct {
	*manager
	spelling string
	root     place
}

func (d *discovery) findManagers() {
	for i := range managers {
		m := &managers[i]
		for _, spelling := range d.expandAll(m.roots...) {
			root := d.resolve(spelling)
			if !d.grantable(root) {
				continue
			}
			d.managers = append(d.managers, foundManager{m, spelling, root})
			if m.command != "" {
				if _, err := d.LookPath(m.command); err == nil {
					d.grantManager(d.managers[len(d.managers)-1])
				}
				break
			}
		}
	}
}

func (d *discovery) grantable(p place) bool {
	if !p.trusted() || pathname.WithinAny(p.path, kernelDirs) {
		return false
	}
	parent := filepath.Dir(p.path)
	if parent == p.path || parent == "/home" || pathname.Same(parent, "/Users") {
		return false
	}
	return !slices.ContainsFunc(d.shared, func(dir string) bool { return pathname.Within(dir, p.path) }) &&
		!slices.ContainsFunc(d.credentials, func(secret string) bool { return pathname.Same(secret, p.path) })
}

func (d *discovery) grant(p place) bool {
	if !d.grantable(p) {
		return false
	}
	d.Read = append(d.Read, p.path)
	d.Links = append(d.Links, p.links...)
	return true
}

// grantParts grants the named parts of a canonical directory, or all of it.
// A part that is a link to somewhere else grants nothing.
func (d *discovery) grantParts(dir string, parts []string) {
	if len(parts) == 0 {
		d.grant(d.resolve(dir))
	}
	for _, name := range parts {
		if part := d.walk(dir, name); pathname.Within(part.path, dir) && part.path != dir {
			d.grant(part)
		}
	}
}

func (d *discovery) firstVisit(key string) bool {
	first := !d.seen[key]
	d.seen[key] = true
	return first
}

// grantLayout grants what the programs in a canonical directory need, and
// reports whether the directory belongs to a known layout.
func (d *discovery) grantLayout(bin string) bool {
	managed := false
	for _, m := range d.managers {
		if pathname.Within(bin, m.root.path) {
			d.grantManager(m)
			managed = true
		}
	}
	if pathname.WithinAny(bin, systemDirs) {
		return true
	}
	if runtime.GOOS == "windows" { // where programs often lie in the prefix itself
		d.suspect(bin)
	}
	return d.grantInstallation(filepath.Dir(bin)) || managed
}

func (d *discovery) grantManager(m foundManager) {
	if !d.firstVisit(m.root.path) {
		return
	}
	d.grantParts(m.root.path, m.parts)
	d.Links = append(d.Links, m.root.links...)
	for _, file := range d.expandAll(m.files...) {
		d.grantFile(file)
	}
	if m.variable != "" {
		d.Env[m.variable] = m.spelling
	}
	for _, name := range m.pass {
		if value := d.Getenv(name); value != "" {
			d.Env[name] = value
		}
	}
	// Shims reach every installed version, not only those on PATH.
	for _, prefix := range slices.Concat(subdirs(m.root.path, "versions"), subdirs(m.root.path, "installs/node"),
		subdirs(m.root.path, "installs/nodejs"), subdirs(m.root.path, "installs/python"), subdirs(m.root.path, "tools/image/node")) {
		d.suspect(prefix)
	}
}

func subdirs(root, name string) []string {
	dir := filepath.Join(root, name)
	entries, _ := os.ReadDir(dir) // most layouts have no such directory
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(dir, entry.Name()))
		}
	}
	return dirs
}

func (d *discovery) grantInstallation(prefix string) (known bool) {
	for _, in := range installations {
		if slices.ContainsFunc(in.markers, func(name string) bool { return !d.walk(prefix, name).trusted() }) {
			continue
		}
		known = true
		d.grantParts(prefix, in.parts)
		if in.follow != "" {
			d.follow(d.walk(prefix, in.follow))
		}
	}
	if known {
		d.suspect(prefix)
	}
	return known
}

// suspect notes where the installation at prefix may keep a token.
func (d *discovery) suspect(prefix string) {
	for _, name := range prefixCredentials {
		d.suspects = append(d.suspects, filepath.Join(prefix, name))
	}
}

func (d *discovery) followLinks(dir string) {
	entries, _ := os.ReadDir(dir) // an entry that cannot be listed still grants itself
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink {
			d.follow(d.walk(dir, entry.Name()))
		}
	}
}

// follow grants the program that a link leads to, if it is part of a known layout.
func (d *discovery) follow(program place) {
	if !program.trusted() || !program.mode.IsRegular() {
		return
	}
	bin := filepath.Dir(program.path)
	if prefix, _, ok := strings.Cut(program.path, "/lib/node_modules/"); ok {
		bin = prefix + "/bin"
	}
	if d.firstVisit("follow " + bin) {
		if !d.grantLayout(bin) {
			return
		}
		if name := filepath.Base(bin); name == "bin" || name == "Scripts" {
			d.grant(d.resolve(bin))
		}
	}
	if pathname.WithinAny(program.path, d.Read) || pathname.WithinAny(program.path, systemDirs) {
		d.Links = append(d.Links, program.links...)
	}
}

// grantUserSite serves the scripts that `pip install --user` puts in ~/.local/bin.
func (d *discovery) grantUserSite() {
	base := d.expand("~/.local")
	if !slices.Contains(d.Read, d.resolve(d.expand("~/.local/bin")).path) {
		return
	}
	for _, dir := range subdirs(base, "lib") {
		if strings.HasPrefix(filepath.Base(dir), "python") && d.grant(d.resolve(dir)) {
			d.Env["PYTHONUSERBASE"] = base
		}
	}
}

// grantVariables grants what the environment names without PATH's help.
func (d *discovery) grantVariables() {
	for _, name := range homeVariables {
		if bin := d.resolve(d.expand("$" + name + "/bin")); bin.trusted() && d.grantLayout(bin.path) && d.grant(bin) {
			d.Env[name] = d.Getenv(name)
		}
	}
	// One in the workspace needs no grant, but installers go by the variable.
	if d.resolve(d.Getenv("VIRTUAL_ENV")).tainted {
		d.Env["VIRTUAL_ENV"] = d.Getenv("VIRTUAL_ENV")
	}
	// On hosted runners, links in /usr/bin lead into the tool cache.
	if cache := d.resolve(d.Getenv("RUNNER_TOOL_CACHE")); cache.trusted() {
		d.grantLayout(cache.path)
	}
	for _, name := range append([]string{nodeExtraRoots}, bundleVariables...) {
		if d.grantFile(d.Getenv(name)) {
			d.Env[name] = d.Getenv(name)
		}
	}
}

func (d *discovery) grantFile(path string) bool {
	file := d.resolve(path)
	return file.mode.IsRegular() && d.grant(file)
}

// finish drops what another grant already shows, and finds the credentials
// that the rest would expose.
func (d *discovery) finish() Grants {
	g := Grants{Env: d.Env}
	visible := slices.Clone(systemDirs)
	slices.Sort(d.Read)
	for _, path := range d.Read {
		if !pathname.WithinAny(path, visible) {
			g.Read = append(g.Read, path)
			visible = append(visible, path)
		}
	}
	for _, link := range d.Links {
		if !pathname.WithinAny(link.Path, visible) && !slices.Contains(g.Links, link) {
			g.Links = append(g.Links, link)
		}
	}
	for _, path := range d.suspects {
		if secret := d.resolve(path); secret.mode.IsRegular() && pathname.WithinAny(secret.path, g.Read) {
			g.Hide = append(g.Hide, secret.path)
		}
	}
	slices.Sort(g.Hide)
	g.Hide = slices.Compact(g.Hide)
	return g
}
