package runtime

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/hint"
)

// userRules resolves the paths that the policy names. Where two name one path,
// the one with less access holds.
func (p *Plan) userRules() (Table, error) {
	var keptHome []string
	if p.Policy.Home != "" {
		keptHome = []string{p.Policy.Home}
	}
	untrusted := p.Untrusted()
	var rules Table
	for _, kind := range []struct {
		flag   string
		access Access
		paths  []string
	}{
		{"--home", Write, keptHome},
		{"--write", Write, p.Policy.Write},
		{"--socket", Read, p.Policy.Sockets},
		{"--read", Read, p.Policy.Read},
		{"--hide", Hidden, p.Policy.Hide},
	} {
		for _, named := range kind.paths {
			rule := Entry{Path: p.Roots.Abs(named), Access: kind.access, Dir: true, Why: kind.flag + " " + named}
			var err error
			if rule.Access == Hidden {
				rule.Path, _, err = followLinks(rule.Path)
			} else {
				rule.Path, err = p.userGrant(kind.flag, rule.Path, untrusted)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", rule.Why, err)
			}
			if rule.Path != "" {
				rules.set(rule)
			}
		}
	}
	p.homeLinks = outermost(p.homeLinks)
	if rule := rules.At(p.Roots.Workspace); rule.Path == p.Roots.Workspace && rule.Access == Hidden {
		return nil, fmt.Errorf("%s: the workspace itself cannot be hidden", rule.Why)
	}
	return rules, nil
}

// userGrant checks one path that a flag grants, and returns its canonical form.
func (p *Plan) userGrant(flag, named string, untrusted []string) (string, error) {
	path, links, err := ResolvePath(named, untrusted...)
	if named == filepath.Join(p.Roots.Workspace, ".git") {
		// `permissive` names .git wherever it runs, and a forged one must only
		// grant nothing. A link that stays inside is the user's: the sweep keeps no other.
		if path, links, err = ResolvePath(named); err != nil || !Within(path, p.Roots.Workspace) {
			return "", nil
		}
	} else if err != nil {
		return "", err
	}
	p.Links = append(p.Links, links...)
	info, err := os.Stat(path)
	switch {
	case Within(path, p.StateRoot):
		return "", errors.New("that is sbx's own state")
	case p.View.Mounts && (Within(path, "/proc") || Within(path, OwnDir) || path == "/run" || path == "/dev"):
		return "", fmt.Errorf("the sandbox must have its own %s", path)
	case flag != "--read" && filepath.Dir(path) == path:
		return "", errors.New("that would hand over the whole machine")
	case flag == "--home" && Within(p.Roots.Home, path):
		return "", hint.Errorf("name a directory of its own, such as ~/.cache/sbx-home", "that would hand over the real home directory")
	case flag == "--home" && (errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir()):
		p.keptHome = path
		return path, nil
	case flag == "--home" && err == nil:
		return "", errors.New("not a directory")
	case flag == "--write" && errors.Is(err, fs.ErrNotExist) && Within(path, p.Roots.Workspace):
		return path, nil // lets the command make a protected name
	case errors.Is(err, fs.ErrNotExist):
		return "", hint.Errorf("create it first, or drop the rule", "%s does not exist", path)
	case err != nil:
		return "", err
	case flag == "--socket" && info.Mode()&fs.ModeSocket == 0:
		return "", fmt.Errorf("%s is not a Unix socket", path)
	case flag == "--socket":
		p.Sockets = append(p.Sockets, path)
	case info.Mode()&fs.ModeSocket != 0:
		return "", hint.Errorf("grant it with --socket", "%s is a Unix socket", path)
	}
	if home := filepath.Clean(os.Getenv("HOME")); filepath.IsAbs(home) && Within(named, home) {
		named = filepath.Join(p.Roots.Home, named[len(home):]) // a shell spells ~ with its links
	}
	if named != p.Roots.Home && Within(named, p.Roots.Home) && !Within(named, p.Roots.Workspace) {
		p.homeLinks = append(p.homeLinks, named)
	}
	return path, nil
}

func (t Table) pathsWith(access Access) []string {
	var paths []string
	for _, e := range t {
		if e.Access == access {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// outermost drops each path that lies within another.
func outermost(paths []string) []string {
	var kept []string
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if !slices.ContainsFunc(kept, func(dir string) bool { return Within(path, dir) }) {
			kept = append(kept, path)
		}
	}
	return kept
}
