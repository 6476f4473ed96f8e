package profiles

import (
	"errors"
	"fmt"
	"testing"

	"github.com/sbx-run/sbx/network"
)

// mirrors gives each tool a registry on a host that others share.
func mirrors(preset string) ([]string, error) {
	return list{"https://mirror.test/" + preset + "/"}, nil
}

func gateConfig(t fataler, p Policy) network.Config {
	n, err := p.Network(mirrors)
	if err != nil {
		t.Fatal(err)
	}
	return network.Config{Allow: n.Allow, Deny: n.Deny}
}

func allowed(t fataler, c network.Config, target string) bool {
	v, err := c.Check(target)
	if err != nil {
		t.Fatal(err)
	}
	return v.Allowed
}

// These are verdicts alone: nothing is looked up or contacted.
func TestPresetsOnlyDownload(t *testing.T) {
	for preset, test := range map[string]struct{ yes, no list }{
		"@npm": {
			list{"https://mirror.test/npm/@scope%2fname", "POST https://mirror.test/npm/-/npm/v1/security/advisories/bulk"},
			list{"PUT https://mirror.test/npm/name", "POST https://mirror.test/npm/-/v1/login", "https://mirror.test/other/x", "https://mirror.test/npm-evil/x"},
		},
		"@pypi":  {list{"https://mirror.test/pypi/simple/x/"}, list{"POST https://mirror.test/pypi/"}},
		"@cargo": {list{"https://index.crates.io/config.json", "https://static.crates.io/crates/a/1/download"}, list{"PUT https://crates.io/api/v1/crates/new"}},
		"@maven": {list{"HEAD https://repo.maven.apache.org/maven2/a.pom"}, list{"PUT https://repo.maven.apache.org/maven2/a.pom"}},
		"@gradle": {
			list{"https://github.com/gradle/gradle-distributions/releases/download/v9/a.zip"},
			list{"https://github.com/other/repo", "https://release-assets.githubusercontent.com/github-production-release-asset/1/a"},
		},
		"@rubygems": {list{"https://rubygems.org/gems/a.gem"}, list{"POST https://rubygems.org/api/v1/gems"}},
		"@nuget":    {list{"https://api.nuget.org/v3/index.json"}, list{"PUT https://www.nuget.org/api/v2/package"}},
		"@github": {
			list{"https://github.com/a/b.git/info/refs?service=git-upload-pack", "POST https://github.com/a/b.git/git-upload-pack"},
			list{
				"https://github.com/a/b.git/info/refs?service=git-receive-pack", "POST https://github.com/a/b.git/git-receive-pack",
				"POST https://api.github.com/gists", "PUT https://api.github.com/repos/a/b/contents/git-upload-pack",
				"POST https://api.github.com/a/git-upload-pack", "github.com:22",
			},
		},
	} {
		c := gateConfig(t, Policy{Allow: list{preset}})
		for want, targets := range map[bool]list{true: test.yes, false: test.no} {
			for _, target := range targets {
				if allowed(t, c, target) != want {
					t.Errorf("%s: %s allowed: %v", preset, target, !want)
				}
			}
		}
	}
	for _, p := range presets {
		for _, rule := range gateConfig(t, Policy{Allow: list{p.name}}).Allow {
			if text := rule.String(); rule.Source() != p.name || text[:4] != "GET " && (text[:5] != "POST " || text[len(text)-1] == '*') {
				t.Errorf("%s has the rule %q from %q", p.name, text, rule.Source())
			}
		}
	}
}

func TestDenyingAPresetDeniesUploadsToo(t *testing.T) {
	c := gateConfig(t, Policy{Allow: list{"*:*"}, Deny: list{"@npm", "@github"}})
	for target, want := range map[string]bool{"PUT https://mirror.test/npm/x": false, "github.com:22": false, "PUT https://mirror.test/other": true} {
		if allowed(t, c, target) != want {
			t.Errorf("%s allowed: %v", target, !want)
		}
	}
}

func TestSecretsGrantNothingAndAskOnce(t *testing.T) {
	asked := 0
	n, err := Policy{Secrets: list{"B@go", "A@@go", "B@b.test"}}.Network(func(string) ([]string, error) {
		asked++
		return list{"https://go.test//a/./b", "http://plain.test/"}, nil
	})
	got := fmt.Sprint(n.Allow)
	for _, secret := range n.Secrets {
		got += fmt.Sprint(secret.Name, secret.To)
	}
	if want := "[]A[GET https://go.test/a/b/*]B[b.test GET https://go.test/a/b/*]"; err != nil || got != want || asked != 1 {
		t.Errorf("got %s, %v after asking %d times", got, err, asked)
	}
}

func TestRegistryAnswersCannotWiden(t *testing.T) {
	p := Policy{Allow: list{"@apt"}, HostPorts: []uint16{3142}}
	answer := func(url string) Registries { return func(string) ([]string, error) { return list{url}, nil } }
	for url, want := range map[string]string{
		"http://*/": "not a plain URL", "http://.a.test/": "not a plain URL", "http://a.test/%2a/": "not a plain URL",
		"http://localhost:4873/": "never opens", "http://[::1]/": "never opens", "http://169.254.0.1/": "never opens",
	} {
		_, err := p.Network(answer(url))
		wantError(t, err, want, "")
	}
	if n, err := p.Network(answer("http://localhost:3142/")); err != nil || len(n.Allow) > 0 {
		t.Errorf("a registry behind --host-port gives %v, %v", n, err)
	}
	_, err := p.Network(func(string) ([]string, error) { return nil, errors.New("no apt") })
	wantError(t, err, "@apt: no apt", "")
}

func TestPresetFor(t *testing.T) {
	for host, want := range map[string]string{
		"pypi.org": "@pypi", "repo1.maven.org": "@maven", "github.com": "@github", "dl.google.com": "", "mirror.test": "@npm", "other.test": "",
	} {
		if got := Registries(mirrors).PresetFor(host); got != want {
			t.Errorf("%s: got %q, want %q", host, got, want)
		}
	}
}
