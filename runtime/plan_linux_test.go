package runtime

import (
	"cmp"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx-run/sbx/profiles"
)

// newHome makes a home with a workspace in it. A name that ends in a slash is
// a directory, and "a -> b" is a link.
func newHome(t *testing.T, names ...string) Request {
	t.Helper()
	home, _ := filepath.EvalSymlinks(t.TempDir())
	t.Setenv("HOME", home)
	t.Setenv("PATH", "/usr/bin")
	for _, name := range append(names, "work/", "state/") {
		name, target, isLink := strings.Cut(name, " -> ")
		path := home + "/" + name
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else if !strings.HasSuffix(name, "/") {
			err = errors.Join(err, os.WriteFile(path, []byte("TOKEN=1\n"), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return Request{Roots: profiles.Roots{Home: home, Workspace: home + "/work"}, StateRoot: home + "/state", Engine: "native", View: View{Mounts: true}}
}

func resolve(t *testing.T, req Request, policy profiles.Policy) *Plan {
	t.Helper()
	req.Policy = policy
	plan, err := Resolve(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestAccessToPaths(t *testing.T) {
	req := newHome(t, ".ssh/id", ".ssh/known_hosts", "notes", "a/b/c/", "a/x", "work/.vscode/", "work/pkg/.env", "work/pkg/.idea/")
	for name, c := range map[string]struct {
		policy profiles.Policy
		want   map[string]Access
	}{
		"default": {profiles.Policy{}, map[string]Access{
			"main.c": Write, ".vscode/tasks.json": Read, "pkg/.env": Hidden, "/usr/bin/sh": Read, "~/notes": Hidden, "/run/docker.sock": Hidden}},
		"the host": {profiles.Policy{ReadHost: true}, map[string]Access{
			"~/notes": Read, "/var/log": Read, "~/.ssh/id": Hidden, "~/state/runs": Hidden, "/var/tmp/x": Hidden}},
		"deepest wins": {profiles.Policy{Write: []string{"~/a/b/c"}, Read: []string{"~/a/b"}, Hide: []string{"~/a"}}, map[string]Access{
			"~/a/x": Hidden, "~/a/b": Read, "~/a/b/c/new": Write}},
		"strictest wins": {profiles.Policy{Write: []string{"~/a", "~/notes"}, Read: []string{"~/a"}, Hide: []string{"~/notes"}}, map[string]Access{
			"~/a": Read, "~/notes": Hidden}},
		"credentials only by name": {profiles.Policy{Read: []string{"~", "~/.ssh/known_hosts"}}, map[string]Access{
			"~/notes": Read, "~/.ssh/id": Hidden, "~/.ssh/known_hosts": Read, "~/state": Hidden, "main.c": Write}},
		"a protection reveals nothing": {profiles.Policy{Hide: []string{"pkg"}}, map[string]Access{"pkg/.idea": Hidden}},
		"an ancestor lifts nothing": {profiles.Policy{Write: []string{"~", "pkg"}}, map[string]Access{
			".vscode": Read, "pkg/.env": Hidden, "~/.ssh/id": Hidden}},
	} {
		plan := resolve(t, req, c.policy)
		for path, want := range c.want {
			got := plan.Paths.At(req.Roots.Abs(path))
			if got.Access == Private {
				got.Access = Hidden
			}
			if got.Access != want {
				t.Errorf("%s: %s has access %d (%s), want %d", name, path, got.Access, got.Why, want)
			}
		}
	}
}

func TestRefusedPaths(t *testing.T) {
	req := newHome(t, ".ssh/", "work/out -> ../.ssh", "work/real/", "work/alias -> real", "shared/up -> ../.ssh", "own -> shared", "loop -> loop")
	socket, err := net.Listen("unix", req.Roots.Home+"/s")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	resolve(t, req, profiles.Policy{Write: []string{"real", "~/own", ".envrc"}, Sockets: []string{"~/s"}, Home: "~/new"})
	for why, policy := range map[string]profiles.Policy{
		"work/out is a symbolic link":   {Write: []string{"out"}},
		"work/alias is a symbolic link": {Home: "alias"},
		"shared/up is a symbolic link":  {Write: []string{"~/shared"}, Read: []string{"~/shared/up"}},
		"too many symbolic links":       {Read: []string{"~/loop"}},
		"does not exist":                {Read: []string{"missing"}},
		"real home":                     {Home: "~"},
		"whole machine":                 {Write: []string{"/"}},
		"own /proc":                     {Read: []string{"/proc/1"}},
		"own state":                     {Read: []string{"~/state"}},
		"is a Unix socket":              {Read: []string{"~/s"}},
		"not a Unix socket":             {Sockets: []string{"real"}},
		"cannot be hidden":              {Hide: []string{"."}},
	} {
		req.Policy = policy
		if _, err := Resolve(t.Context(), req); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%+v: want %q, got %v", policy, why, err)
		}
	}
}

func TestCompactingChangesNoVerdict(t *testing.T) {
	path := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a-b", "b"}), 0, 4), func(parts []string) string {
		return "/" + strings.Join(parts, "/")
	})
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		for _, p := range rapid.SliceOf(path).Draw(t, "paths") {
			table.set(Entry{Path: p, Access: rapid.SampledFrom([]Access{Hidden, Private, Read, Write}).Draw(t, "access")})
		}
		asked := path.Draw(t, "asked")
		if before, after := table.At(asked).Access, table.compact().At(asked).Access; max(before, Private) != max(after, Private) {
			t.Fatalf("access to %s went from %d to %d", asked, before, after)
		}
	})
}

func TestEnvironment(t *testing.T) {
	req := newHome(t)
	for name, value := range map[string]string{"LANG": "C", "DEPLOY_TOKEN": "withheld", "PASSED_KEY": "1", "SWAPPED": "withheld", "HTTPS_PROXY": "http://u:withheld@proxy.test"} {
		t.Setenv(name, value)
	}
	plan := resolve(t, req, profiles.Policy{
		Allow: []string{"ok.test"}, Secrets: []string{"SWAPPED@ok.test"}, Env: []string{"PASSED_KEY", "UNSET", "HUSKY=1", "JAVA_TOOL_OPTIONS=-Xmx1g"},
	})
	if err := plan.Stage(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	env := "\n" + strings.Join(plan.Env, "\n") + "\n"
	for _, want := range []string{"\nLANG=C\n", "\nPASSED_KEY=1\n", "\nHUSKY=1\n", "\nSWAPPED=sbx-placeholder-", "\nSSL_CERT_FILE=/run/sbx/", " -Xmx1g\n", "\nHOME=/run/sbx/home\n"} {
		if !strings.Contains(env, want) {
			t.Errorf("no %q in %s", want, env)
		}
	}
	if w := plan.Withheld.Variables; strings.Contains(env, "withheld") || strings.Contains(env, "UNSET") || !slices.Contains(w, "DEPLOY_TOKEN") || slices.Contains(w, "PASSED_KEY") {
		t.Errorf("withheld %q from %s", w, env)
	}
}

func TestSelfTestBelievesTheHostOverTheGuest(t *testing.T) {
	test, err := NewSelfTest()
	if err != nil {
		t.Fatal(err)
	}
	defer test.Close()
	trial, err := test.Stage(resolve(t, newHome(t), profiles.Policy{}), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	report := []string{"", "denied", "", "denied", "denied", "", "refused"}
	judge := func(want string) {
		t.Helper()
		if err := test.Judge(report); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	judge("an allowed write did not work")
	_ = os.WriteFile(trial[2].Target, []byte("x"), 0o600)
	test.allowed.reached.Store(true)
	judge("")
	test.forbidden.reached.Store(true)
	judge("a forbidden connect")
	report[1] = ""
	judge("a forbidden read")
}

// Where Landlock restricts sockets, no run could tell whether they are masked too.
func TestSocketsInAGrantedPartOfRunAreMasked(t *testing.T) {
	dir, err := os.MkdirTemp(cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/lock"), "sbx")
	if err != nil {
		t.Skip("no place to write in /run:", err)
	}
	defer os.RemoveAll(dir)
	socket, err := net.Listen("unix", dir+"/bus")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	paths := resolve(t, newHome(t), profiles.Policy{Read: []string{dir}}).Paths
	if paths.At(dir).Access != Read || paths.At(dir+"/bus").Access != Hidden {
		t.Errorf("want the folder shown and its socket hidden: %+v", paths)
	}
}
