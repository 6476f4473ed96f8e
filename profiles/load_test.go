package profiles

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sbx-run/sbx/internal/hint"
)

const everyKey = `# Every key but proxy_command, which excludes rules.
version = 1
extends = "permissive-proxied"
allow = ["@npm", "a.test"]
deny = [
  "b.test", # why
]
secret = ["TOKEN@a.test"]
env = ["CC", "MODE=ci"]
read_host = false
read = ["~/data"]
write = ["../out"]
hide = ["private"]
socket = ["/run/db.sock"]
home = "~/.cache/build"
timeout = 90
memory = "2g"
pids = 512
cpus = 2
publish = [3000]
host_port = [5432]
image = "debian:12"
runtime = "runsc"
setup = """
one
two"""
`

// inProject makes the files, and enters their directory. Its folder user/ holds the user's own profiles.
func inProject(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, name := range []string{"HOME", "USERPROFILE", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, filepath.Join(dir, "home"))
	}
	config, _ := os.UserConfigDir()
	for name, text := range files {
		if own, ok := strings.CutPrefix(name, "user/"); ok {
			name = filepath.Join(config, "sbx-run", own)
		}
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func wantPolicy(t *testing.T, name string, want Policy) {
	t.Helper()
	got, err := Load(name)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Errorf("%s: %v; -want +got:\n%s", name, err, diff)
	}
}

func wantError(t *testing.T, err error, text, next string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || !strings.Contains(hint.Of(err), next) {
		t.Errorf("got %v (hint: %s), want %q (hint: %s)", err, hint.Of(err), text, next)
	}
}

func TestEveryKeyHoweverSaved(t *testing.T) {
	files := map[string]string{"clean.toml": everyKey, "windows.toml": byteOrderMark + strings.ReplaceAll(everyKey, "\n", "\r\n")}
	dir := inProject(t, files)
	for name := range files {
		wantPolicy(t, name, Policy{
			Allow: []string{"@npm", "a.test"}, Deny: []string{"b.test"}, Secrets: []string{"TOKEN@a.test"}, Env: []string{"CC", "MODE=ci"},
			Read: []string{"~/data"}, Write: []string{".git", "../out"}, Hide: []string{"private"}, Sockets: []string{"/run/db.sock"},
			Home: "~/.cache/build", Timeout: 90 * time.Second, Memory: 2 << 30, PIDs: 512, CPUs: 2, Publish: []uint16{3000}, HostPorts: []uint16{5432},
			Image: "debian:12", Runtime: "runsc", Setup: "one\ntwo", Files: []string{filepath.Join(dir, name)},
		})
	}
	if keys, fields := len(new(Policy).fields()), reflect.TypeFor[Policy]().NumField(); keys != fields-1 {
		t.Errorf("%d keys for %d fields besides Files", keys, fields-1)
	}
}

func TestBuiltins(t *testing.T) {
	inProject(t, map[string]string{"user/strict-proxied.toml": `allow = ["*"]`})
	open, git := []string{"*:*"}, []string{".git"}
	for name, want := range map[string]Policy{
		"strict-proxied":      {},
		"strict-open":         {Allow: open},
		"restrictive-proxied": {ReadHost: true},
		"restrictive-open":    {ReadHost: true, Allow: open},
		"permissive-proxied":  {ReadHost: true, Write: git},
		"permissive-open":     {ReadHost: true, Write: git, Allow: open},
	} {
		wantPolicy(t, name, want)
	}
}

func TestExtends(t *testing.T) {
	dir := inProject(t, map[string]string{
		"user/mine.toml": "extends = 'strict-open'\nenv = ['A=1', 'B']\ntimeout = '1m'\npids = 9",
		"mine.toml":      "read = ['/']",
		"ci/base.toml":   "extends = 'mine'\nenv = ['A=2']",
		"ci/job.toml":    "timeout = 0\nread = ['data']\nextends = 'base.toml'",
	})
	config, _ := os.UserConfigDir()
	wantPolicy(t, "ci/job.toml", Policy{
		Allow: []string{"*:*"}, Env: []string{"B", "A=2"}, PIDs: 9, Read: []string{"data"},
		Files: []string{filepath.Join(config, "sbx-run", "mine.toml"), filepath.Join(dir, "ci", "base.toml"), filepath.Join(dir, "ci", "job.toml")},
	})
}

func TestANameNeverLoadsAWorkspaceFile(t *testing.T) {
	inProject(t, map[string]string{"build": "", "build.toml": "", "user/builds.toml": ""})
	_, err := Load("build")
	wantError(t, err, `unknown profile "build"`, "did you mean builds?")
}

func TestBadProfiles(t *testing.T) {
	for _, test := range []struct{ text, want, hint string }{
		{"\nalow = []", `p.toml:2: unknown key "alow"`, "did you mean allow?"},
		{"secrets = []", `p.toml:1: unknown key "secrets"`, "did you mean secret?"},
		{"Host-Port = []", `p.toml:1: unknown key`, "did you mean host_port?"},
		{"engine = 'docker'", `unknown key "engine"`, "the keys are version, extends, allow"},
		{"allow = []\n[network]\nallow = []", "p.toml:2: a profile has no tables", "top level"},
		{"allow.hosts = []", "p.toml:1: allow: the value must be a list", ""},
		{"allow = 'a.test'", "p.toml:1: allow: the value must be a list", "[brackets]"},
		{"allow = [\n'a.test',\n'https://b.test',\n]", "p.toml:3: allow: bad network rule", "method"},
		{"allow = [\n'@nmp']", `p.toml:2: allow: unknown preset "@nmp"`, "did you mean @npm?"},
		{"allow = ['localhost']", "p.toml:1: allow:", "--host-port"},
		{"deny = [\n\n1]", "p.toml:3: deny: the value must be text", ""},
		{"deny = [['a.test']]", "p.toml:1: deny: the value must be text", ""},
		{"allow = [a.test]", "p.toml:1: ", "TOML"},
		{"deny = []\ndeny = []", "p.toml:2: ", "TOML"},
		{"\xff\xfea\x00", "p.toml is not UTF-8", "UTF-8"},
		{"publish = [70000]", "p.toml:1: publish: a port is", ""},
		{"host_port = ['80']", "p.toml:1: host_port: a port is", ""},
		{"memory = 512", `p.toml:1: memory: bad memory limit "512"`, "512m"},
		{"timeout = 'soon'", `p.toml:1: timeout: bad timeout "soon"`, "90s"},
		{"pids = 1.5", "p.toml:1: pids: the value must be a whole number", ""},
		{"cpus = nan", "p.toml:1: cpus: bad CPU limit", ""},
		{"image = ['a']", "p.toml:1: image: the value must be text", ""},
		{"read_host = 'no'", "p.toml:1: read_host: the value must be true or false", ""},
		{"future = 1\nversion = 2", "p.toml:2: the profile has version 2", "upgrade"},
		{"version = '1'", "p.toml:1: version must be the number 1", ""},
		{"\nextends = 'gone.toml'", "p.toml:2: extends: read profile: open gone.toml", ""},
		{"extends = 'strict-proxy'", "p.toml:1: extends: unknown profile", "did you mean strict-proxied?"},
		{"extends = 'back.toml'", "p.toml:1: extends: back.toml:1: extends: p.toml extends itself", "remove"},
		{"extends = 'strict-open'\nproxy_command = 'proxy'", "p.toml:2: proxy_command: --proxy-command replaces the gate", "-proxied"},
	} {
		inProject(t, map[string]string{"p.toml": test.text, "back.toml": "extends = './p.toml'"})
		_, err := Load("p.toml")
		wantError(t, err, test.want, test.hint)
	}
}

func TestExtend(t *testing.T) {
	const added = "  \"@npm\",\n  \"new.test\",\n"
	for _, test := range []struct{ before, after string }{
		{"", "version = 1\nallow = [\n" + added + "]\n"},
		{"# mine\npids = 9", "# mine\npids = 9\nallow = [\n" + added + "]\n"},
		{"allow = ['a.test'] # [mine]\npids = 9\n", "allow = ['a.test',\n" + added + "] # [mine]\npids = 9\n"},
		{"allow = [ # ], none\n]", "allow = [ # ], none\n" + added + "]"},
		{"allow = [\n  \"[2001:db8::1]\" # a, b]\n  ]\n", "allow = [\n  \"[2001:db8::1]\", # a, b]\n" + added + "]\n"},
		{"allow = ['@npm', '.new.test:*',]", "allow = ['@npm', '.new.test:*',]"},
		{byteOrderMark + "allow = [\r\n  '@npm',\r\n]\r\n", byteOrderMark + "allow = [\r\n  '@npm',\r\n  \"new.test\",\r\n]\r\n"},
	} {
		got, err := Extend([]byte(test.before), []string{"new.test", "@npm", "NEW.test."})
		if err != nil || string(got) != test.after {
			t.Errorf("%q: got %q, %v; want %q", test.before, got, err, test.after)
		}
	}
	_, err := Extend([]byte("alow = []"), nil)
	wantError(t, err, ":1: unknown key", "allow")
	_, err = Extend(nil, []string{"a.test\"]\nread = [\"/"})
	wantError(t, err, "bad network rule", "")
}

// FuzzProfile checks that a profile that loads has a digest, is no wider than
// itself, and gains exactly one rule from Extend.
func FuzzProfile(f *testing.F) {
	for _, seed := range []string{everyKey, "", "allow = [ # ]\r\n'.a.test:*' ]", "a.b = 1", "[[x]]", "allow = [{}, [], 1979-05-27]", `"allow" = ['''GET https://a.test/*''']`} {
		f.Add([]byte(seed))
	}
	load := func(text []byte) (Policy, error) {
		doc, err := parseDocument("p.toml", text)
		if err != nil {
			return Policy{}, err
		}
		return doc.policy(func(string) (Policy, error) { return Policy{}, nil })
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := load(text)
		if err != nil || p.ProxyCommand != "" {
			return
		}
		if wider, err := p.Wider(p, roots); err != nil || len(wider) > 0 {
			t.Fatalf("wider than itself: %v, %v", wider, err)
		}
		extended, err := Extend(text, []string{"[2001:db8::f]:4321"})
		if err != nil {
			t.Fatal(err)
		}
		got, err := load(extended)
		if err != nil {
			t.Fatalf("%q: %v", extended, err)
		}
		if d := digest(t, got); string(extended) != string(text) && d != digest(t, p.Merge(Policy{Allow: []string{"[2001:db8::f]:4321"}})) {
			t.Fatalf("%q is not the profile and the rule", extended)
		}
	})
}
