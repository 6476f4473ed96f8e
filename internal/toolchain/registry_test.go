//go:build unix

package toolchain

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func (m *machine) wantRegistry(preset string, want Registry) {
	m.t.Helper()
	got, err := m.Registry(m.t.Context(), preset)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
		m.t.Fatalf("%v; -want +got:\n%s", err, diff)
	}
}

func TestNpmRegistry(t *testing.T) {
	m := newMachine(t)
	m.useRealTools("npm")
	m.write("~/.npmrc", "registry=https://me:hunter2@npm.test/mirror\n@corp:registry=https://${CORP}/\n//corp.test:8443/:_authToken=${TOKEN}\n")
	m.env["CORP"] = "corp.test:8443"
	m.write("~/work/.npmrc", "registry=https://workspace.test/\n")
	m.write("~/work/package.json", "{}")
	m.write("~/work/hook.js", "process.exit(9)")
	m.env["NODE_OPTIONS"] = "--require ~/work/hook.js"
	m.write("~/work/node", "#!/bin/sh\nexit 9")
	m.create("^/farm/node -> ~/work/node")
	m.env["PATH"] = "~/work:^/farm:" + m.env["PATH"]
	t.Chdir(m.abs("~/work"))
	m.wantRegistry("npm", Registry{
		URLs:  []string{"https://corp.test:8443/", "https://npm.test/mirror/"},
		Npmrc: []string{`@corp:registry="https://corp.test:8443/"`, `registry="https://npm.test/mirror"`},
	})
	if _, err := os.Stat(m.abs("~/.npm")); err == nil {
		t.Error("asking npm wrote to its cache")
	}
}

func TestGoRegistry(t *testing.T) {
	m := newMachine(t)
	m.useRealTools("go")
	m.env["GOENV"] = "~/goenv"
	m.write("~/goenv", "GOPROXY=https://me:hunter2@a.test/go|b.test,file:///srv/go,direct\nGOSUMDB=sum.test+1234+AAAA https://me:hunter2@db.test/sum\nGOPRIVATE=corp.test\nGOTOOLCHAIN=go1.99.0\n")
	m.wantRegistry("go", Registry{
		URLs: []string{"https://a.test/go/", "https://b.test/", "https://db.test/sum/"},
		Env: map[string]string{
			"GOPROXY": "https://a.test/go|https://b.test,file:///srv/go,direct", "GOSUMDB": "sum.test+1234+AAAA https://db.test/sum",
			"GOPRIVATE": "corp.test", "GONOPROXY": "corp.test", "GONOSUMDB": "corp.test",
		},
	})
}

func TestOnlyTheDefaultGoProxyGetsItsBucket(t *testing.T) {
	const defaults = "# GOPROXY=https://other.test\nGOPROXY=https://proxy.go.test,direct\r\nGOSUMDB=sum.go.test\n"
	for proxy, want := range map[string]string{
		"https://proxy.go.test,direct": "https://proxy.go.test/ https://storage.googleapis.com/proxy-go-test-prod/ https://sum.go.test/",
		"https://other.test":           "https://other.test/ https://sum.go.test/",
		"off":                          "https://sum.go.test/",
	} {
		r, err := goRegistry(map[string]string{"GOPROXY": proxy, "GOSUMDB": "sum.go.test"}, defaults)
		if got := strings.Join(r.URLs, " "); err != nil || got != want {
			t.Errorf("%s: got %q, %v", proxy, got, err)
		}
	}
}

func TestPipRegistry(t *testing.T) {
	m := newMachine(t)
	m.useRealTools("pip")
	m.env["PIP_CONFIG_FILE"] = "~/pip.conf"
	m.write("~/pip.conf", "[global]\nindex-url = https://unused.test/simple\nextra-index-url =\n  https://a.test/whl/cpu\n  http://b.test/simple/\n"+
		"trusted-host = b.test\n[install]\nindex-url = https://me:hunter2@py.test/repo/simple\n")
	m.wantRegistry("pypi", Registry{
		URLs: []string{"https://py.test/repo/", "https://a.test/whl/cpu/", "http://b.test/"},
		Env: map[string]string{
			"PIP_INDEX_URL": "https://py.test/repo/simple", "PIP_EXTRA_INDEX_URL": "https://a.test/whl/cpu http://b.test/simple/", "PIP_TRUSTED_HOST": "b.test",
		},
	})
	if r, _, err := parsePip(nil, "/bin/pip"); err != nil || !cmp.Equal(r.URLs, []string{pypiSite, pypiFiles}) || len(r.Env) > 0 {
		t.Errorf("with no settings: %v, %v", r, err)
	}
}

func TestAnswersAreCachedUntilTheirCausesChange(t *testing.T) {
	m := newMachine(t)
	m.env["PATH"] = "^/bin"
	script := m.abs("#!/bin/sh\nprintf x >> ^/asked\necho '{\"registry\": \"https://npm.test/\", \"globalconfig\": \"^/npmrc\"}'\n")
	m.write("^/bin/npm", script)
	for i, change := range []func(){
		func() {},
		func() { m.write("~/.npmrc", "a") },
		func() { m.write("^/npmrc", "a") },
		func() { m.write("^/bin/npm", script+"\n") },
		func() { m.env["npm_config_registry"] = "https://other.test/" },
	} {
		change()
		for range 2 {
			m.wantRegistry("npm", Registry{URLs: []string{"https://npm.test/"}, Npmrc: []string{`registry="https://npm.test/"`}})
		}
		if asked, _ := os.ReadFile(m.abs("^/asked")); len(asked) != i+1 {
			t.Fatalf("after change %d the tool was asked %d times", i, len(asked))
		}
	}

	m.CacheDir = m.abs("~/work/cache")
	m.wantRegistry("npm", Registry{URLs: []string{"https://npm.test/"}, Npmrc: []string{`registry="https://npm.test/"`}})
	if _, err := os.Stat(m.CacheDir); err == nil {
		t.Error("the answer was cached where the sandbox can change it")
	}
}

func TestRegistryRefusals(t *testing.T) {
	answer := func(registry string) string { return `echo '{"registry": "` + registry + `"}'` }
	for name, test := range map[string]struct{ path, userconfig, script, want string }{
		"no tool":               {"^/none", "", "", "not found"},
		"the workspace's tool":  {"~/work", "", "", "not found"},
		"workspace settings":    {"^/bin", "~/work/npmrc", answer("https://npm.test"), "the sandbox can write it"},
		"linked settings":       {"^/bin", "^/link", answer("https://npm.test"), "the sandbox can write it"},
		"relative settings":     {"^/bin", "npmrc", answer("https://npm.test"), "relative path"},
		"a failing tool":        {"^/bin", "", "echo hunter2 >&2; exit 3", "exit status 3"},
		"a slash in a password": {"^/bin", "", answer("https://me:12/hunter2@npm.test"), "not a valid URL"},
		"a malformed address":   {"^/bin", "", answer("https://me:hunter2 x@npm.test"), "not a valid URL"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "~/work/npm", "^/link -> ~/work/not-yet")
			m.write("^/bin/npm", "#!/bin/sh\n"+test.script)
			m.env["PATH"], m.env["NPM_CONFIG_USERCONFIG"] = test.path, test.userconfig
			_, err := m.Registry(t.Context(), "npm")
			if wantError(t, err, test.want); strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error holds the password: %v", err)
			}
		})
	}
}

func TestSourceRegistry(t *testing.T) {
	files := map[string]string{
		"sources.list": "deb http://one.test/debian stable main # http://comment.test/\n#deb http://off.test/ stable main\n" +
			"deb-src\t[ arch=amd64 signed-by=/k ] https://me:hunter2@two.test/x stable main\ndeb cdrom:[Disc 1]/ stable main\n",
		"sources.list.d/a.list":      "deb mirror+file:/etc/apt/mirrors/a.list stable main",
		"sources.list.d/a.list.save": "deb http://saved.test/ stable main",
		"mirrors/a.list":             "http://mirror.test/debian/\tpriority:1\n",
		"sources.list.d/b.sources": "Types: deb\nURIs: http://three.test/a\n http://three.test/b\nSigned-By:\n KEY\n .\n\n" +
			"Types: deb\nuris: http://disabled.test/\n# a comment\nEnabled: no\n \nTypes: deb\nURIs: http://one.test/debian/\n",
		"repositories":          "https://apk.test/main\n@edge https://apk.test/edge\n#https://off.test/\n/media/cdrom\n",
		"repositories.d/x.list": "v3 https://more.test/x\n",
	}
	for preset, want := range map[string]string{
		"apt": "http://one.test/debian/ https://two.test/x/ http://mirror.test/debian/ http://three.test/a/ http://three.test/b/",
		"apk": "https://apk.test/main/ https://apk.test/edge/ https://more.test/x/",
	} {
		for _, save := range []func(string) string{strings.Clone, func(s string) string { return byteOrderMark + strings.ReplaceAll(s, "\n", "\r\n") }} {
			dir := fstest.MapFS{}
			for name, text := range files {
				dir[name] = &fstest.MapFile{Data: []byte(save(text))}
			}
			r, err := SourceRegistry(preset, dir)
			if got := strings.Join(r.URLs, " "); err != nil || got != want {
				t.Errorf("%s: got %q, %v", preset, got, err)
			}
		}
		_, err := SourceRegistry(preset, fstest.MapFS{})
		wantError(t, err, "/etc/"+preset+" lists no")
	}
}

func BenchmarkCachedRegistry(b *testing.B) {
	h := realHost(b)
	if _, err := h.Registry(b.Context(), "go"); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		_, _ = h.Registry(b.Context(), "go")
	}
}
