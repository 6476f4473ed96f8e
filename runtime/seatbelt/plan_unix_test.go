//go:build unix

package seatbelt

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// project is a home with a repository in it, planned as macOS would be.
type project struct {
	*testing.T
	home, work string
}

func newProject(t *testing.T) project {
	home, _, err := runtime.ResolvePath(t.TempDir())
	p := project{t, home, filepath.Join(home, "w\"or\\k [*] é")}
	p.must(err)
	p.must(os.Mkdir(p.work, 0o755))
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	return p
}

func (p project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p project) path(name string) string { return filepath.Join(p.work, name) }

func (p project) write(name, content string) {
	p.must(os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	p.must(os.WriteFile(p.path(name), []byte(content), 0o644))
}

func (p project) run(env []string, argv ...string) string {
	p.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = p.work, env
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.Fatalf("%v: %v\n%s", argv, err, out)
	}
	return string(out)
}

func (p project) populate() project {
	p.write(".env.example", "A=")
	p.write("src/main.c", "")
	p.run(nil, "git", "init", "-q")
	p.run(nil, "git", "add", ".")
	p.run(nil, "git", "config", "core.hooksPath", "hooks/")
	p.write(".env", "A=secret")
	p.write("deep/er/.env", "A=secret")
	p.write(".vscode/tasks.json", "{}")
	p.write("../.ssh/key", "secret")
	p.write("../notes", "private")
	p.must(os.Symlink("src/main.c", p.path(".zshrc")))
	return p
}

func (p project) plan(policy profiles.Policy, runDir string) *runtime.Plan {
	p.Helper()
	plan, err := runtime.Resolve(p.Context(), runtime.Request{
		Policy: policy, Roots: profiles.Roots{Workspace: p.work, Home: p.home},
		Engine: "native", View: view("test"), StateRoot: filepath.Join(p.home, "state"),
	})
	p.must(err)
	p.must(plan.Stage(runDir))
	return plan
}

func (p project) compile(policy profiles.Policy) (*runtime.Plan, *compiled) {
	p.Helper()
	runDir := filepath.Join(p.home, "state", "runs", "one")
	p.must(os.RemoveAll(runDir))
	p.must(os.MkdirAll(runDir, 0o700))
	plan := p.plan(policy, runDir)
	b, err := survey(plan)
	p.must(err)
	b.proxyPort = 5000
	return plan, rendered(p, b)
}

func (p project) expect(c *compiled, want runtime.Access, names ...string) {
	p.Helper()
	for _, name := range names {
		if got := c.access(p.path(name)); got != want {
			p.Errorf("%s: access %d, want %d", name, got, want)
		}
	}
}

func TestBuiltInProfiles(t *testing.T) {
	for _, level := range []string{"strict", "restrictive", "permissive"} {
		for _, network := range []string{"proxied", "open"} {
			t.Run(level+"-"+network, func(t *testing.T) {
				p := newProject(t).populate()
				policy, err := profiles.Load(level + "-" + network)
				p.must(err)
				plan, c := p.compile(policy)

				p.expect(c, runtime.Write, "new", ".env.example", "src/.env.new", "sub/.git/config", "sub/.vscode/x", "node_modules/x/.npmrc")
				p.expect(c, runtime.Read, ".git/config", ".git/hooks/new", ".git/commondir", ".vscode/new", ".zshrc", "hooks/pre-commit", ".mcp.json", ".claude/settings.json")
				p.expect(c, runtime.Hidden, ".env", "deep/er/.env", ".env.local", ".ENV.prod", ".netrc", "../.ssh/key", "../state/runs/one/journal")
				p.expect(c, map[bool]runtime.Access{true: runtime.Hidden, false: runtime.Read}[level == "strict"], "../notes")
				p.expect(c, map[bool]runtime.Access{true: runtime.Write, false: runtime.Read}[level == "permissive"], ".git/index")
				for _, path := range []string{"/dev/ttys001", "/dev/disk0", "/private/tmp/x", "/private/var/folders/x", "/System/Volumes/Data/Users/x"} {
					if c.access(path) != runtime.Hidden {
						t.Errorf("%s is shown", path)
					}
				}
				for _, check := range []struct {
					operation string
					request
					allowed bool
				}{
					{"file-write-data", request{path: plan.Temp + "/x"}, true},
					{"file-write-data", request{path: "/dev/null"}, true},
					{"file-write-data", request{path: "/dev/ttys001", extensions: []string{"com.apple.sandbox.pty"}}, true},
					{"process-exec", request{path: "/usr/bin/env"}, true},
					{"file-write-create", request{path: p.path(".env-venv"), vnode: "DIRECTORY"}, true},
					{"file-write-unlink", request{path: p.path("new")}, true},
					{"file-write-unlink", request{path: p.path("deep")}, false},
					{"file-write-unlink", request{path: p.work}, false},
					{"file-write-flags", request{path: p.path("new")}, false},
					{"network-outbound", request{name: "tcp localhost:5000"}, true},
					{"network-outbound", request{name: "tcp localhost:5001"}, false},
					{"network-outbound", request{name: "udp localhost:5000"}, false},
					{"network-outbound", request{name: "tcp ok.test:443"}, false},
					{"network-inbound", request{name: "tcp localhost:5001"}, false},
					{"network-outbound", request{path: plan.Temp + "/socket"}, true},
					{"network-outbound", request{path: p.path("socket")}, true},
					{"network-outbound", request{path: p.path(".git/fsmonitor--daemon.ipc")}, level == "permissive"},
					{"network-outbound", request{path: "/private/var/run/mDNSResponder"}, false},
					{"mach-lookup", request{name: "com.apple.trustd.agent"}, network == "open"},
					{"mach-lookup", request{name: "com.apple.SecurityServer"}, false},
					{"mach-lookup", request{name: "com.apple.system.opendirectoryd.libinfo"}, true},
					{"mach-lookup", request{name: "com.apple.system.opendirectoryd.membership"}, false},
					{"mach-lookup", request{name: "com.apple.bsd.dirhelper"}, false},
					{"mach-lookup", request{xpcService: "com.apple.hiservices-xpcservice"}, false},
					{"process-info-pidinfo", request{target: "others"}, false},
					{"process-info-pidinfo", request{target: "same-sandbox"}, true},
					{"process-info-pidfdinfo", request{target: "others"}, false},
					{"lsopen", request{}, false},
					{"appleevent-send", request{}, false},
				} {
					if got := c.verdict(check.operation, check.request); (got == "") != check.allowed {
						t.Errorf("%s %+v gives %q", check.operation, check.request, got)
					}
				}
			})
		}
	}
}

func TestGeneratedPoliciesGiveThePlansVerdict(t *testing.T) {
	p := newProject(t)
	var dirs []string
	for _, a := range oddNames[:6] {
		for _, top := range []string{a, "../out" + a} {
			dirs = append(dirs, top, top+"/"+a, top+"/"+a+"/b")
			p.write(top+"/"+a+"/b/file", "")
		}
	}
	some := rapid.SliceOfN(rapid.Map(rapid.SampledFrom(dirs), p.path), 0, 5)
	rapid.Check(t, func(t *rapid.T) {
		plan, c := p.compile(profiles.Policy{
			ReadHost: rapid.Bool().Draw(t, "reads the host"),
			Read:     some.Draw(t, "read"), Write: some.Draw(t, "write"), Hide: some.Draw(t, "hide"),
		})
		for _, dir := range dirs {
			if path := p.path(dir + "/file"); c.access(path) != shown(plan.Paths.At(path).Access) {
				t.Fatalf("%q: access %d, but the plan has %+v", path, c.access(path), plan.Paths.At(path))
			}
		}
	})
}

func TestNamesThatDoNotExist(t *testing.T) {
	p := newProject(t)
	_, c := p.compile(profiles.Policy{})
	p.expect(c, runtime.Write, ".git/config", ".vscode/settings.json", ".env.example") // git clone URL .

	p.write("README", "")
	_, c = p.compile(profiles.Policy{Write: []string{".envrc", ".env", ".idea/x"}})
	p.expect(c, runtime.Write, ".envrc", ".env", ".idea/x", ".git/config")
	p.expect(c, runtime.Read, ".vscode/settings.json")
	p.expect(c, runtime.Hidden, ".env.local")
}

func TestPortsAndSockets(t *testing.T) {
	p := newProject(t)
	p.write("../shared/file", "")
	plan, _ := p.compile(profiles.Policy{HostPorts: []uint16{5432}, Publish: []uint16{3000}, Write: []string{"~/shared"}})
	plan.Sockets = []string{p.path("../shared/granted")}
	c := rendered(t, boundary{Plan: plan, guest: "/sbx", proxyPort: 8877})
	for r, want := range map[[3]string]bool{
		{"network-outbound", "tcp localhost:5432"}:          true,
		{"network-inbound", "tcp localhost:5432"}:           false,
		{"network-outbound", "tcp localhost:3000"}:          true,
		{"network-inbound", "tcp localhost:3000"}:           true,
		{"network-bind", "tcp localhost:3001"}:              false,
		{"network-outbound", "", plan.Sockets[0]}:           true,
		{"network-outbound", "", p.path("../shared/agent")}: false,
	} {
		if got := c.verdict(r[0], request{name: r[1], path: r[2]}); (got == "") != want {
			t.Errorf("%q gives %q", r, got)
		}
	}
}

// A hidden file looks absent, so taking the originals away shows the real
// clients what they would see.
func TestGitAndNpmKeepTheirOtherSettings(t *testing.T) {
	p := newProject(t).populate()
	p.run(nil, "git", "remote", "add", "origin", "https://me:secret@git.test/repo")
	p.run(nil, "git", "init", "-q", "other")
	p.write(".npmrc", "//npm.test/:_authToken=secret\nsave-prefix=~\n")
	plan, c := p.compile(profiles.Policy{})
	p.expect(c, runtime.Hidden, ".git/config", ".npmrc")
	p.must(os.Remove(p.path(".git/config")))
	p.must(os.Remove(p.path(".npmrc")))

	if got := p.run(plan.Env, "git", "ls-remote", "--get-url", "origin"); got != "https://git.test/repo\n" {
		t.Errorf("the remote is %q", got)
	}
	if got := p.run(plan.Env, "git", "status", "--porcelain", "src"); got != "A  src/main.c\n" {
		t.Errorf("the status is %q", got)
	}
	if got := p.run(plan.Env, "git", "-C", "other", "remote"); got != "" {
		t.Errorf("another repository got the remotes %q", got)
	}
	if got := p.run(append(plan.Env, "npm_config_update_notifier=false"), "npm", "config", "get", "save-prefix"); got != "~\n" {
		t.Errorf("npm's setting is %q", got)
	}
}

func TestSelectedXcodeIsShownWhole(t *testing.T) {
	p := newProject(t)
	links := []string{p.path("missing"), p.path("tools"), p.path("xcode")}
	p.must(os.Symlink("/Library/Developer/CommandLineTools", links[1]))
	p.must(os.Symlink("/Applications/Xcode_26.app/Contents/Developer/", links[2]))
	if got := selectedXcode(links...); !slices.Equal(got, append(links, "/Applications/Xcode_26.app")) {
		t.Errorf("got %q", got)
	}
}
