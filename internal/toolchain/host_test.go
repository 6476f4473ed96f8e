//go:build unix

package toolchain

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/pathname"
)

// machine is a made-up host below one directory. In its paths, ~ is the home
// and ^ that directory. The sandbox can write ~/work.
type machine struct {
	Host
	t    testing.TB
	root string
	env  map[string]string
}

func newMachine(t testing.TB, files ...string) *machine {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	m := &machine{t: t, root: root, env: map[string]string{}}
	m.Host = Host{
		Home:     m.abs("~"),
		CacheDir: m.abs("^/cache"),
		Getenv:   func(name string) string { return m.abs(m.env[name]) },
		Writable: func(path string) bool { return pathname.Within(path, m.abs("~/work")) },
	}
	m.create(append(files, "~/work/")...)
	// Otherwise the go command leaves a process that writes here while the test cleans up.
	m.write("~/.config/go/telemetry/mode", "off")
	return m
}

func (m *machine) abs(s string) string {
	return strings.NewReplacer("~", m.root+"/home", "^", m.root).Replace(s)
}

func (m *machine) short(s string) string {
	return strings.NewReplacer(m.root+"/home", "~", m.root, "^").Replace(s)
}

// create takes "dir/", "file" and "link -> target".
func (m *machine) create(files ...string) {
	for _, file := range files {
		file, target, isLink := strings.Cut(m.abs(file), " -> ")
		err := os.MkdirAll(filepath.Dir(file), 0o755)
		if err == nil && isLink {
			err = os.Symlink(target, file)
		} else if err == nil && !strings.HasSuffix(file, "/") {
			err = os.WriteFile(file, nil, 0o755)
		}
		if err != nil {
			m.t.Fatal(err)
		}
	}
}

func (m *machine) write(file, text string) {
	m.create(file)
	if err := os.WriteFile(m.abs(file), []byte(text), 0o755); err != nil {
		m.t.Fatal(err)
	}
}

// useRealTools gives the machine this host's PATH, and skips without the programs.
func (m *machine) useRealTools(programs ...string) {
	m.env["PATH"] = os.Getenv("PATH")
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			m.t.Skip(err)
		}
	}
	for name, value := range Discover(realHost(m.t)).Env {
		if name != nodeExtraRoots && !strings.Contains(strings.Join(bundleVariables, " "), name) {
			m.env[name] = value
		}
	}
}

func realHost(t testing.TB) Host {
	return Host{Home: os.Getenv("HOME"), Getenv: os.Getenv, Writable: func(string) bool { return false }, CacheDir: t.TempDir()}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || hint.Of(err) == "" {
		t.Fatalf("got the error %v with the hint %q, want %q and a hint", err, hint.Of(err), text)
	}
}

func TestLookPathPassesOverWhatTheSandboxControls(t *testing.T) {
	m := newMachine(t, "~/work/bin/tool", "~/work/out -> ^/good", "^/in -> ~/work/bin", "^/linked/tool -> ~/work/bin/tool",
		"^/through/tool -> ~/work/out/tool", "^/loop/tool -> tool", "^/folder/tool/", "^/good/tool")
	t.Chdir(m.abs("^/good"))
	m.env["PATH"] = ":.:../good:~/work/bin:~/work/out:^/in:^/linked:^/through:^/loop:^/folder"
	_, err := m.LookPath("tool")
	if wantError(t, err, "tool"); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("%v is not ErrNotFound", err)
	}
	m.env["PATH"] += ":^/good"
	if got, err := m.LookPath("tool"); got != m.abs("^/good/tool") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCredentialsFollowVariables(t *testing.T) {
	m := newMachine(t)
	m.env = map[string]string{"CARGO_HOME": "^/cargo", "KUBECONFIG": "^/a:^/b:relative", "NETRC": "/dev/null", "GNUPGHOME": "relative"}
	got := "\n" + m.short(strings.Join(Credentials(m.Host), "\n")) + "\n"
	for path, want := range map[string]bool{
		"~/.ssh": true, "^/cargo/credentials.toml": true, "^/a": true, "^/b": true,
		"/dev/null": false, "relative": false, "/gh": false, "": false,
	} {
		if strings.Contains(got, "\n"+path+"\n") != want {
			t.Errorf("%q listed: %v", path, !want)
		}
	}
}
