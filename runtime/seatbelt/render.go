package seatbelt

import (
	_ "embed"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/workspace"
	"github.com/sbx-run/sbx/runtime"
)

var (
	//go:embed base.sb
	baseRules string
	//go:embed devices.sb
	deviceRules string
)

// Among rules for one operation the last that matches decides, but a rule that
// names an operation beats one that reaches it by a wildcard. So the table's
// rules all spell their operations alike, and narrower ones are final.
const (
	reading = "file-read* file-clone process-exec"
	writing = "file-write* file-link"

	allowReading = "allow " + reading
	denyReading  = "deny " + reading + " (with errno ENOENT)"
	allowWriting = "allow " + writing
	denyWriting  = "deny " + writing
)

// maxEntries keeps the arguments within the system's limit. The profile's
// compiler has limits of its own, which diagnose explains.
const maxEntries = 1000

const fewerPathsHint = "cover the folder that holds them with one --hide, or use a narrower --workspace"

// boundary is all that a profile is made from.
type boundary struct {
	*runtime.Plan
	// guest is the canonical path of sbx's executable.
	guest string
	// reserved are protected paths that no entry can stand for: links, and names that do not exist.
	reserved []string
	// rootNames are in the workspace's root at the start.
	rootNames []string
	proxyPort uint16
}

func (b boundary) render() (*profile, error) {
	if n := len(b.Paths) + len(b.reserved); n > maxEntries {
		return nil, hint.Errorf(fewerPathsHint, "too many paths to hide or protect: %d, and the limit is %d", n, maxEntries)
	}
	p := &profile{}
	p.text.WriteString(baseRules)
	b.renderTable(p)
	p.rule(denyWriting, each(b.reserved, p.subpath)...)
	b.renderSecretNames(p)
	p.rule(allowReading, p.literal(b.guest))
	p.text.WriteString(deviceRules)
	p.rule("allow file-read-metadata", each(b.waypoints(), p.literal)...)
	p.rule("deny file-write-unlink file-write-create", each(b.pinned(), p.literal)...)
	// An immutable flag or an ACL would keep a planted file from being set aside.
	p.rule("deny file-write-flags file-write-acl", `(subpath "/")`)
	b.renderSockets(p)
	b.renderPorts(p)
	return p, nil
}

// renderTable relies on the table's order, in which the last match decides too.
func (b boundary) renderTable(p *profile) {
	for _, e := range b.Paths {
		above := b.Paths.Above(e.Path).Access
		change := func(threshold runtime.Access, allow, deny string) {
			if e.Access >= threshold && above < threshold {
				p.rule(allow, p.subpath(e.Path))
			} else if e.Access < threshold && above >= threshold {
				p.rule(deny, p.subpath(e.Path))
			}
		}
		change(runtime.Read, allowReading, denyReading)
		change(runtime.Write, allowWriting, denyWriting)
	}
}

// renderSecretNames covers a secret that appears in the workspace's root during
// the run. Those that exist are left to the table, which knows what git tracks.
// Deeper down, and in an empty workspace, such files are part of what the
// command clones or installs.
func (b boundary) renderSecretNames(p *profile) {
	if len(b.rootNames) == 0 {
		return
	}
	root, patterns := b.Roots.Workspace, workspace.SecretPatterns()
	// Counting the root's steps keeps its text out of the expression.
	names := `(regex #"^` + strings.Repeat("/[^/]+", strings.Count(root, "/")) + "/(" + strings.Join(each(patterns, anyCase), "|") + `)$")`
	conditions := []string{p.subpath(root), "(vnode-type REGULAR-FILE)", names}
	known := each(b.rootNames, func(name string) string { return filepath.Join(root, name) })
	for _, path := range slices.Concat(known, each(b.Policy.Write, b.Roots.Abs)) {
		if filepath.Dir(path) == root && slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := filepath.Match(pattern, strings.ToLower(filepath.Base(path)))
			return matched
		}) {
			conditions = append(conditions, "(require-not "+p.literal(path)+")")
		}
	}
	filter := "(require-all " + strings.Join(conditions, " ") + ")"
	p.rule(denyReading, filter)
	p.rule(denyWriting, filter)
}

// anyCase turns a name with * in it into an expression. Seatbelt's have no flag
// for letter case, and silently never match with a non-capturing group.
func anyCase(pattern string) string {
	var re strings.Builder
	for _, r := range pattern {
		switch {
		case r == '*':
			re.WriteString("[^/]*")
		case r == '.':
			re.WriteString("[.]")
		case unicode.IsLetter(r):
			fmt.Fprintf(&re, "[%c%c]", r, unicode.ToUpper(r))
		default:
			re.WriteRune(r)
		}
	}
	return re.String()
}

// waypoints are the hidden directories and links on the way to what is shown,
// which realpath must be able to look at.
func (b boundary) waypoints() []string {
	found := map[string]bool{}
	add := func(path string) {
		for ; path != filepath.Dir(path); path = filepath.Dir(path) {
			if b.Paths.At(path).Access < runtime.Read {
				found[path] = true
			}
		}
	}
	add(filepath.Dir(b.guest))
	for _, e := range b.Paths {
		if e.Access >= runtime.Read {
			add(e.Path)
		}
	}
	for _, link := range b.Links {
		add(link.Path)
	}
	return slices.Sorted(maps.Keys(found))
}

// pinned are the writable directories that a rule names or lies below. Renaming
// one would carry its files out from under their rule.
func (b boundary) pinned() []string {
	found := map[string]bool{}
	for _, e := range b.Paths {
		for path := e.Path; path != filepath.Dir(path); path = filepath.Dir(path) {
			if (e.Dir || path != e.Path) && b.Paths.At(path).Access == runtime.Write {
				found[path] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// renderSockets allows Unix sockets only where the host's have been looked for,
// so that --write /tmp does not hand over the ssh agent.
func (b boundary) renderSockets(p *profile) {
	at := func(side string, filters []string) []string {
		return each(filters, func(filter string) string { return "(" + side + " unix-socket " + filter + ")" })
	}
	own := func(action string, paths ...string) {
		p.rule(action+" network-bind network-inbound", at("local", each(paths, p.subpath))...)
		p.rule(action+" network-outbound", at("remote", each(paths, p.subpath))...)
	}
	own("allow", b.Roots.Workspace)
	var withheld []string
	for _, e := range b.Paths {
		if e.Access < runtime.Write && runtime.Within(e.Path, b.Roots.Workspace) {
			withheld = append(withheld, e.Path)
		}
	}
	p.rule("deny network-outbound", at("remote", each(withheld, p.subpath))...)
	own("allow", b.Scratch)
	p.rule("allow network-outbound", at("remote", each(b.Sockets, p.literal))...)
}

// renderPorts names each port, because loopback is the host's own.
func (b boundary) renderPorts(p *profile) {
	at := func(side string, ports []uint16) []string {
		return each(ports, func(port uint16) string { return fmt.Sprintf(`(%s tcp "localhost:%d")`, side, port) })
	}
	p.rule("allow network-outbound", at("remote", slices.Concat([]uint16{b.proxyPort}, b.Policy.HostPorts, b.Policy.Publish))...)
	p.rule("allow network-bind network-inbound", at("local", b.Policy.Publish)...)
	if needsTrustd(b.Policy) {
		p.rule("allow mach-lookup", `(global-name "com.apple.trustd.agent")`)
	}
}
