package profiles

import (
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/network"
)

// A preset allows downloads and nothing else: GET below each of its sites, and
// the few POST requests that installs need.
type preset struct {
	name string
	// sites are URLs that end in a slash. Where anyone can own a path on a host,
	// the URL goes down to the registry's own. A preset without sites asks its tool.
	sites []string
	posts []string // paths below the first site, or below each one that the tool names
	hosts []string // the tool's usual answer, for hints alone
}

var presets = []preset{
	{name: "@npm", posts: []string{"-/npm/v1/security/advisories/bulk", "-/npm/v1/security/audits", "-/npm/v1/security/audits/quick"}},
	{name: "@pypi", hosts: []string{"pypi.org", "files.pythonhosted.org"}},
	{name: "@go"},
	{name: "@apt"},
	{name: "@apk"},
	{name: "@cargo", sites: []string{"https://index.crates.io/", "https://static.crates.io/", "https://crates.io/api/v1/crates/"}},
	{name: "@maven", sites: []string{"https://repo.maven.apache.org/", "https://repo1.maven.org/"}},
	{name: "@gradle", sites: []string{
		"https://plugins.gradle.org/", "https://plugins-artifacts.gradle.org/", "https://services.gradle.org/",
		"https://downloads.gradle.org/", "https://repo.maven.apache.org/", "https://repo1.maven.org/", "https://dl.google.com/dl/android/maven2/",
		// The wrapper's download is a release of this repository, whose number follows.
		"https://github.com/gradle/gradle-distributions/releases/download/",
		"https://release-assets.githubusercontent.com/github-production-release-asset/696192900/",
	}},
	{name: "@rubygems", sites: []string{"https://rubygems.org/", "https://index.rubygems.org/"}},
	{name: "@nuget", sites: []string{"https://api.nuget.org/", "https://globalcdn.nuget.org/", "https://www.nuget.org/api/v2/"}},
	{name: "@github", posts: []string{"*/git-upload-pack"}, sites: []string{
		"https://github.com/", "https://api.github.com/", "https://codeload.github.com/", "https://raw.githubusercontent.com/",
		"https://objects.githubusercontent.com/", "https://release-assets.githubusercontent.com/",
	}},
}

func findPreset(name string) *preset {
	if i := slices.IndexFunc(presets, func(p preset) bool { return strings.EqualFold(p.name, name) }); i >= 0 {
		return &presets[i]
	}
	return nil
}

func unknownPreset(name string) error {
	var names []string
	for _, p := range presets {
		names = append(names, p.name)
	}
	return hint.Errorf(suggest(name, "presets", names), "unknown preset %q", name)
}

func (p *preset) asksTool() bool { return len(p.sites) == 0 }

// downloads spells the rules that allow the preset at the given sites.
func (p *preset) downloads(sites []string) []string {
	var rules []string
	for i, site := range sites {
		rules = append(rules, "GET "+site+"*")
		if i == 0 || p.asksTool() {
			for _, post := range p.posts {
				rules = append(rules, "POST "+site+post)
			}
		}
	}
	return rules
}

// everything spells the rules that deny the preset: not only its downloads.
func (*preset) everything(sites []string) []string {
	var rules []string
	for _, site := range sites {
		if host, below := splitSite(site); below == "" {
			rules = append(rules, host)
		} else {
			rules = append(rules, "* "+site+"*")
		}
	}
	return rules
}

// secureDownloads spells the rules for a secret, which only travels over TLS.
func (p *preset) secureDownloads(sites []string) []string {
	return slices.DeleteFunc(p.downloads(sites), func(rule string) bool { return strings.Contains(rule, " http://") })
}

func splitSite(site string) (host, below string) {
	_, rest, _ := strings.Cut(site, "://")
	host, below, _ = strings.Cut(rest, "/")
	return host, below
}

func (p *preset) parseRules(spellings []string) ([]network.Rule, error) {
	rules := make([]network.Rule, len(spellings))
	for i, spelling := range spellings {
		rule, err := network.ParseRule(spelling)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		rules[i] = rule.From(p.name)
	}
	return rules, nil
}

// Registries returns the URLs below which the tool of a preset downloads. It is
// asked about npm, go, pypi, apt and apk, by those names.
type Registries func(preset string) (urls []string, err error)

// sites returns a preset's sites. A registry on one of hostPorts needs no rule.
func (ask Registries) sites(p *preset, hostPorts []uint16) ([]string, error) {
	if !p.asksTool() {
		return p.sites, nil
	}
	if ask == nil {
		return nil, fmt.Errorf("%s: there is no tool to ask for the registry", p.name)
	}
	urls, err := ask(p.name[1:])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	var sites []string
	for _, address := range urls {
		u, err := url.Parse(address)
		// An answer may come from an image. It must not turn into a wildcard.
		if err != nil || strings.HasPrefix(u.Host, ".") || strings.Contains(u.Host+u.Path, "*") {
			return nil, fmt.Errorf("%s: the configured registry is not a plain URL", p.name)
		}
		addr, err := netip.ParseAddr(u.Hostname())
		if u.Hostname() == "localhost" || err == nil && !addr.IsGlobalUnicast() {
			if slices.ContainsFunc(hostPorts, func(port uint16) bool { return fmt.Sprint(port) == u.Port() }) {
				continue
			}
			return nil, hint.Errorf("reach a registry on this machine with --host-port PORT",
				"%s: the registry %s is on this machine or its link, which a preset never opens", p.name, u.Host)
		}
		sites = append(sites, u.Scheme+"://"+u.Host+strings.TrimSuffix(path.Clean("/"+u.EscapedPath()), "/")+"/")
	}
	return sites, nil
}

// PresetFor names a preset that downloads from host, such as "@pypi", or gives
// "". It knows only what needs no tool; see [Registries.PresetFor].
func PresetFor(host string) string {
	for _, p := range presets {
		if slices.Contains(p.hosts, host) || slices.Contains(p.sites, "https://"+host+"/") {
			return p.name
		}
	}
	return ""
}

// PresetFor is like the function [PresetFor], but goes on to ask the tools.
func (ask Registries) PresetFor(host string) string {
	// Go's bucket is one of millions on Google's storage host.
	if name := PresetFor(host); name != "" || host == "storage.googleapis.com" {
		return name
	}
	for i, p := range presets {
		sites, _ := ask.sites(&presets[i], nil) // a missing tool has no registry
		if p.asksTool() && slices.ContainsFunc(sites, func(site string) bool {
			u, err := url.Parse(site)
			return err == nil && strings.EqualFold(u.Hostname(), host)
		}) {
			return p.name
		}
	}
	return ""
}
