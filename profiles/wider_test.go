package profiles

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func wider(t fataler, p, old Policy) []string {
	words, err := p.Wider(old, roots, absolute("/data/kubeconfig"))
	if err != nil {
		t.Fatal(err)
	}
	return words
}

func TestWider(t *testing.T) {
	allow := func(rules ...string) Policy { return Policy{Allow: rules} }
	for _, test := range []struct {
		old, now Policy
		want     string // part of the answer; empty for no wider
	}{
		{allow("a.test"), allow("A.test:443"), ""},
		{allow("a.test"), allow("GET https://a.test/x/*"), ""},
		{allow("GET https://a.test/*"), allow("a.test"), "allows a.test"},
		{allow("a.test", "*.a.test"), allow(".a.test"), ""},
		{allow("*"), allow("*.a.test"), ""},
		{allow("*:*"), allow("a.test"), "allows a.test"}, // it may be private
		{allow("@gradle"), allow("@maven"), ""},
		{allow("@maven"), allow("@gradle"), "allows @gradle"},
		{allow("*:*"), allow("@npm"), "allows @npm"},
		{Policy{}, Policy{Allow: list{"a.test"}, Deny: list{".test"}}, ""},
		{Policy{Allow: list{"*"}, Deny: list{"a.test"}}, allow("*"), "no longer denies a.test"},
		{Policy{Allow: list{"*"}, Deny: list{"a.test"}}, Policy{Allow: list{"*"}, Deny: list{".a.test"}}, ""},
		{Policy{Allow: list{"b.test"}, Deny: list{"a.test"}}, allow("b.test"), ""},
		{Policy{Allow: list{"b.test"}, Deny: list{"10.0.0.0/8"}}, allow("b.test"), "no longer denies 10.0.0.0/8"},
		{Policy{Secrets: list{"T@a.test"}}, Policy{Secrets: list{"T@GET https://a.test/*"}}, ""},
		{Policy{Secrets: list{"T@a.test"}}, Policy{Secrets: list{"U@a.test"}}, "sends the secret U to a.test"},
		{Policy{Env: list{"T"}}, Policy{Secrets: list{"T@a.test"}}, ""},
		{Policy{Secrets: list{"T@a.test"}}, Policy{Env: list{"T"}}, "passes the variable T"},

		{Policy{Write: list{"/data"}}, Policy{Read: list{"/data/a"}, Write: list{"/data/b"}}, ""},
		{Policy{Read: list{"/data"}}, Policy{Read: list{"/data"}, Write: list{"/data/b"}}, "writes"},
		{Policy{Read: list{"/data"}}, Policy{Read: list{"/database"}}, "reads"},
		{Policy{Read: list{"/data"}}, Policy{Read: list{"/data/kubeconfig"}}, "reads"},
		{Policy{Hide: list{"a"}}, Policy{}, "writes"},
		{Policy{Hide: list{"a/b"}}, Policy{Hide: list{"a"}}, ""},
		{Policy{Hide: list{"/a"}}, Policy{Hide: list{"/a"}, Read: list{"/a/b"}}, "reads"},
		{Policy{}, Policy{Write: list{".git"}}, "writes"},
		{Policy{}, Policy{Read: list{".env"}}, "reads"},
		{Policy{}, Policy{Read: list{"."}}, ""},
		{Policy{Write: list{".git"}}, Policy{Write: list{".git/hooks"}}, "writes"},
		{Policy{Write: list{".git"}}, Policy{Write: list{"~/work/.git/"}}, ""},
		{Policy{ReadHost: true}, Policy{Read: list{"/opt", "~/data"}}, ""},
		{Policy{ReadHost: true}, Policy{Read: list{"~/.ssh"}}, "reads"},
		{Policy{ReadHost: true}, Policy{Read: list{"/tmp/x"}}, "reads"},
		{Policy{Home: "/h", Read: list{"/h/bin"}}, Policy{Home: "/h"}, "writes"},
		{Policy{Home: "/h"}, Policy{}, ""},

		{Policy{Timeout: time.Minute}, Policy{Timeout: time.Second, Memory: 1 << 30}, ""},
		{Policy{Timeout: time.Minute}, Policy{Timeout: time.Hour}, "lifts the timeout of 1m0s"},
		{Policy{Memory: 1 << 30}, Policy{}, "lifts the memory limit of 1GiB"},
		{Policy{Runtime: "runsc"}, Policy{}, "changes the runtime to the default"},
	} {
		got := strings.Join(wider(t, test.now, test.old), "; ")
		if !strings.Contains(got, test.want) || test.want == "" && got != "" {
			t.Errorf("from %+v\nto %+v:\ngot %q, want %q", test.old, test.now, got, test.want)
		}
	}
}

// edit draws a list and a close relative of it, so that many pairs are no wider.
func edit(t *rapid.T, pool list) (old, now list) {
	old = rapid.SliceOfN(rapid.SampledFrom(pool), 0, 3).Draw(t, "old")
	now = slices.Clone(old)
	if len(now) > 0 && rapid.Bool().Draw(t, "drop") {
		now = now[1:]
	}
	if rapid.Bool().Draw(t, "add") {
		now = append(now, rapid.SampledFrom(pool).Draw(t, "new"))
	}
	return old, now
}

func TestNoWiderAllowsNoNewRequest(t *testing.T) {
	rules := list{
		"*", "*:*", "a.test", "a.test:*", "a.test:443", "a.test:80", ".a.test", "*.a.test", "x.a.test", ".x.a.test:*", "mirror.test",
		"GET https://a.test/*", "GET https://a.test/x/*", "GET https://a.test/X/*", "* https://*.a.test/x", "POST https://a.test/*", "GET http://a.test/*",
		"198.51.100.0/24:*", "198.51.100.7", "@npm", "@go", "@maven", "@gradle",
	}
	targets := list{"https://repo1.maven.org/a", "https://plugins.gradle.org/a"}
	for _, host := range (list{"a.test", "x.a.test", "y.x.a.test", "mirror.test", "198.51.100.7"}) {
		targets = append(targets, host+":443", host+":22", "http://"+host+"/x")
		for _, path := range (list{"/", "/x", "/x/", "/x/y", "/X/y", "/npm/a", "/go/a"}) {
			targets = append(targets, "GET https://"+host+path, "POST https://"+host+path)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		var old, now Policy
		old.Allow, now.Allow = edit(t, rules)
		old.Deny, now.Deny = edit(t, rules)
		if len(wider(t, now, old)) > 0 {
			return
		}
		before, after := gateConfig(t, old), gateConfig(t, now)
		for _, target := range targets {
			if allowed(t, after, target) && !allowed(t, before, target) {
				t.Fatalf("%s is newly allowed\nfrom %+v\nto %+v", target, old, now)
			}
		}
	})
}

// modelAccess is the boundary of one made-up machine, worked out from the top
// down: defaults, which a rule for the same path replaces.
func modelAccess(p Policy, path string) access {
	level, ruled := hidden, false
	at := absolute("/")
	for name := range strings.SplitSeq(filepath.ToSlash(roots.Abs(path)[len(at):]), "/") {
		if p.ReadHost && at == absolute("/") {
			level = readable
		}
		at = filepath.Join(at, name)
		switch name {
		case "work":
			level = writable
		case ".git":
			level = min(level, readable)
		case ".env", ".ssh", "kubeconfig", "tmp":
			level = hidden
		case "usr":
			if !ruled {
				level = readable
			}
		}
		for rule, paths := range []list{p.Write, p.Read, p.Hide} {
			if slices.ContainsFunc(paths, func(path string) bool { return roots.Abs(path) == at }) {
				level, ruled = writable-access(rule), true
			}
		}
	}
	return level
}

func TestNoWiderAllowsNoNewFile(t *testing.T) {
	paths := list{".", "a", "a/b", "a/.env", ".git", "~", "~/.ssh", "~/data", "/usr", "/usr/lib", "/data", "/data/a", "/data/kubeconfig", "/tmp/x"}
	rapid.Check(t, func(t *rapid.T) {
		old := Policy{ReadHost: rapid.Bool().Draw(t, "read host")}
		now := Policy{ReadHost: old.ReadHost && rapid.Bool().Draw(t, "still")}
		old.Read, now.Read = edit(t, paths)
		old.Write, now.Write = edit(t, paths)
		old.Hide, now.Hide = edit(t, paths)
		if len(wider(t, now, old)) > 0 {
			return
		}
		for _, path := range paths {
			if modelAccess(now, path+"/file") > modelAccess(old, path+"/file") {
				t.Fatalf("%s is newly open\nfrom %+v\nto %+v", path, old, now)
			}
		}
	})
}
