package runtime

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/toolchain"
	"github.com/sbx-run/sbx/internal/workspace"
)

// resolvePaths builds the table in two passes. Grants come first: the user's
// rules, then the defaults that those leave room for. Protections come second,
// and only ever take access away.
func (p *Plan) resolvePaths() error {
	rules, err := p.userRules()
	if err != nil {
		return err
	}
	p.Host = p.Tools()
	credentials := append(toolchain.Credentials(p.Host), p.Conceal...)
	own := p.ownFiles()

	options := workspace.Options{
		Root: p.Roots.Workspace, Home: p.Roots.Home, Protect: own, Credentials: credentials, ReadHost: p.Policy.ReadHost,
		Read: rules.pathsWith(Read), Write: rules.pathsWith(Write), KeptHome: p.keptHome, State: p.StateRoot,
	}
	for _, named := range p.Policy.Hide {
		options.Hide = append(options.Hide, p.Roots.Abs(named))
	}
	var survey *workspace.Survey
	scanned := make(chan error, 1)
	go func() {
		var err error
		survey, err = workspace.Scan(options)
		scanned <- err
	}()
	hazards := make(chan []Entry, 1)
	go func() { hazards <- p.hostHazards(rules) }()

	p.grantDefaults(rules, &credentials)
	if err := <-scanned; err != nil {
		return err
	}
	for _, e := range survey.Entries {
		switch e.Kind {
		case workspace.GitReadable:
			p.grant(rules, Entry{Path: e.Path, Access: Read, Why: e.Why})
		case workspace.GitWritable:
			p.grant(rules, Entry{Path: e.Path, Access: Write, Why: e.Why})
		}
	}
	for _, e := range rules {
		if e, exists := describe(e); exists || e.Path == p.keptHome {
			p.Paths.set(e)
		}
	}

	for _, path := range credentials {
		if err := p.hideCredential(rules, path); err != nil {
			return err
		}
	}
	for _, e := range <-hazards {
		p.protect(rules, e.Path, e)
	}
	p.protectWorkspace(survey)
	for _, path := range own {
		p.protect(nil, path, Entry{Access: Read, Why: "one of sbx's own files"})
	}
	if self, err := os.Executable(); err == nil && Within(self, p.Roots.Workspace) {
		p.Withheld.Executable = self
	}
	p.protect(nil, p.StateRoot, Entry{Why: "sbx's state directory"})
	p.Paths = p.Paths.compact()
	return nil
}

// grantDefaults shows the system, the toolchains and the workspace. It adds to
// credentials those that lie beside a toolchain.
func (p *Plan) grantDefaults(rules Table, credentials *[]string) {
	system, private := p.View.System, p.View.Private
	if p.View.Mounts {
		system, private = linuxSystem(p.Policy), linuxPrivate
	}
	for _, dir := range private {
		// Hardened hosts make /var/tmp a link, and nothing can be mounted on one.
		if target, links, err := followLinks(dir); err == nil && p.View.Mounts && !p.View.Image {
			dir, p.Links = target, append(p.Links, links...)
		}
		p.Paths.set(Entry{Path: dir, Access: Private, Dir: true, Why: "the sandbox's own " + dir})
	}
	if !p.View.Image {
		for _, dir := range system {
			if dir, links, err := followLinks(dir); err == nil {
				p.grant(rules, Entry{Path: dir, Access: Read, Why: "a system directory"})
				p.Links = append(p.Links, links...)
			}
		}
		p.keepSpellings()
	}
	switch {
	case !p.Policy.ReadHost:
		// A home can lie in a system directory, as /usr/home does.
		p.protect(rules, p.Roots.Home, Entry{Why: "the home directory"})
	case p.View.Image:
		p.grant(rules, Entry{Path: p.Roots.Home, Access: Read, Why: "the rest of the host, which this profile reads"})
	default:
		root, _ := splitRoot(p.Roots.Workspace)
		p.grant(rules, Entry{Path: root, Access: Read, Why: "the rest of the host, which this profile reads"})
		p.grant(rules, Entry{Path: p.Roots.Home, Access: Read, Why: "the rest of the host, which this profile reads"})
	}
	if !p.View.Image {
		tools := toolchain.Discover(p.Host)
		for _, path := range tools.Read {
			p.grant(rules, Entry{Path: path, Access: Read, Toolchain: true, Why: "a toolchain on PATH"})
		}
		for _, link := range tools.Links {
			p.Links = append(p.Links, Link(link))
		}
		// Clipped, because the walk is reading the same list.
		*credentials = append(slices.Clip(*credentials), tools.Hide...)
		p.env.add(tools.Env)
	}
	if e, exists := describe(Entry{Path: p.Roots.Workspace, Access: Write, Why: "the workspace"}); exists {
		p.Paths.set(e)
	}
}

// keepSpellings keeps the links by which the caller's shell names the home
// directory and the workspace. PATH, arguments and virtualenvs use those names.
func (p *Plan) keepSpellings() {
	for name, dir := range map[string]string{"HOME": p.Roots.Home, "PWD": p.Roots.Workspace} {
		if spelt := os.Getenv(name); filepath.IsAbs(spelt) && !Within(spelt, dir) {
			if target, links, err := followLinks(spelt); err == nil && Within(target, dir) {
				p.Links = append(p.Links, links...)
			}
		}
	}
}

// hideCredential refuses a folder that is closed to sbx, but that the command
// could open again: an earlier run may have closed it for that purpose.
func (p *Plan) hideCredential(rules Table, path string) error {
	if _, err := os.Stat(path); err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil
	}
	canonical, _, err := followLinks(path)
	if denied, ok := errors.AsType[*fs.PathError](err); ok {
		if dir := filepath.Dir(denied.Path); p.Paths.At(dir).Access == Write && ownedByCaller(dir) {
			return hint.Errorf("make it searchable again with chmod u+x", "cannot look for credentials to hide in %s: %w", dir, denied.Err)
		}
	}
	p.protect(rules, canonical, Entry{Why: "credentials"})
	return nil
}

// grant adds a default grant, unless a rule of the user's covers the path or
// it would open a private directory.
func (p *Plan) grant(rules Table, e Entry) {
	e.Path = trueSpelling(e.Path)
	if rule := rules.At(e.Path); rule.Path != "" && (rule.Access == Hidden || rule.Access >= e.Access) {
		return
	}
	if now := p.Paths.At(e.Path); now.Access >= e.Access || now.Access == Private && now.Path == e.Path {
		return
	}
	if e, exists := describe(e); exists {
		p.Paths.set(e)
	}
}

// protect lowers the access to path, unless a rule of the user's names that
// very path. It reports whether that changed anything.
func (p *Plan) protect(rules Table, path string, e Entry) bool {
	if path == "" {
		return false
	}
	path = trueSpelling(path)
	if _, named := rules.find(path); named {
		return false
	}
	if now := p.Paths.At(path).Access; now <= Private || now <= e.Access {
		return false
	}
	e.Path = path
	e, exists := describe(e)
	if exists {
		p.Paths.set(e)
	}
	return exists
}

// reachable returns the canonical form of path, or "" if nothing is there.
func reachable(path string) string {
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	path, _, _ = followLinks(path)
	return path
}

func (p *Plan) protectWorkspace(survey *workspace.Survey) {
	p.Baseline, p.git = survey.Baseline, survey.Git
	p.Withheld.RootPower = os.Geteuid() == 0 && !ownedByCaller(p.Roots.Workspace)
	if survey.Enclosing != "" && p.Paths.At(filepath.Join(survey.Enclosing, ".git")).Access < Read {
		p.Withheld.Repository = survey.Enclosing
	}
	// The survey has taken the user's rules into account.
	for _, e := range survey.Entries {
		switch e.Kind {
		case workspace.ReadOnly:
			p.protect(nil, e.Path, Entry{Access: Read, Why: e.Why})
		case workspace.Redacted:
			p.protect(nil, e.Path, Entry{Access: Redacted, Content: e.Content, Why: e.Why})
		case workspace.Hidden:
			if p.protect(nil, e.Path, Entry{Why: e.Why}) && Within(e.Path, p.Roots.Workspace) {
				p.Withheld.Files = append(p.Withheld.Files, e.Path[len(p.Roots.Workspace)+1:])
			}
		case workspace.GitReadable, workspace.GitWritable:
		}
	}
}

// ownFiles lists what decides how this run or the next is confined.
func (p *Plan) ownFiles() []string {
	files := slices.Concat(p.Protect, p.Policy.Files)
	if self, err := os.Executable(); err == nil {
		files = append(files, self)
	}
	if config, err := os.UserConfigDir(); err == nil {
		files = append(files, filepath.Join(config, "sbx-run"))
	}
	if p.UserProxy != nil {
		files = append(files, p.UserProxy.namedFiles(p.Dir, p.Roots.Workspace)...)
	}
	var found []string
	for _, file := range files {
		// As named too, so that the walk can watch a link on the way.
		if canonical := reachable(file); canonical != "" {
			found = append(found, file, canonical)
		}
	}
	return slices.Compact(found)
}

// describe fills in what the host has at e.Path.
func describe(e Entry) (Entry, bool) {
	info, err := os.Lstat(e.Path)
	if err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return e, false
	}
	e.Dir = info.IsDir()
	e.device, e.inode = identify(info)
	return e, true
}
