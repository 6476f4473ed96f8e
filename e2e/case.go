// Package e2e is the conformance suite: one set of cases that the real sbx
// executable has to pass on every engine. On Linux it runs in the closed lab.
// Elsewhere only the cases outside *_linux_test.go run, on the machine itself.
// docs/testing.md tells how to write and run one.
package e2e

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const native = "native"

// Engines lists the engines under test, which SBX_TEST_ENGINES names.
func Engines() []string {
	return strings.Split(cmp.Or(os.Getenv("SBX_TEST_ENGINES"), native), ",")
}

// A Case is one test on one engine, with a fresh home, workspace and
// environment. When it ends, nothing of its runs may be left.
type Case struct {
	*testing.T
	*login // Home, Workspace and Env

	Engine string // as in SBX_TEST_ENGINES
}

// Each runs body on every engine, as the ordinary user, in parallel with other cases.
func Each(t *testing.T, body func(*Case)) { t.Helper(); On(t, Engines(), body) }

// Native runs body on the native engine.
func Native(t *testing.T, body func(*Case)) { t.Helper(); On(t, []string{native}, body) }

// Containers runs body on every container engine.
func Containers(t *testing.T, body func(*Case)) {
	t.Helper()
	On(t, []string{"docker", "podman", "podman-rootless"}, body)
}

// Once runs body on one engine, for what does not depend on the engine.
func Once(t *testing.T, body func(*Case)) { t.Helper(); On(t, Engines()[:1], body) }

// On runs body on those of the engines that are under test.
func On(t *testing.T, engines []string, body func(*Case)) {
	t.Helper()
	t.Parallel()
	for _, engine := range Engines() {
		if slices.Contains(engines, engine) {
			spawn(t, engine, engine, false, body)
		}
	}
}

func spawn(t *testing.T, name, engine string, root bool, body func(*Case)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		body(NewCase(t, engine, root))
	})
}

// NewCase makes a case by hand: for a test that must not run beside others, or a second login.
func NewCase(t *testing.T, engine string, root bool) *Case {
	t.Helper()
	return &Case{T: t, login: newLogin(t, engine, root), Engine: engine}
}

// Sub runs body as a subtest with a fresh case on the same engine.
func (c *Case) Sub(name string, body func(*Case)) {
	c.Helper()
	c.T.Run(name, func(t *testing.T) { body(NewCase(t, c.Engine, c.IsRoot())) })
}

// IsNative reports whether the engine is the native one.
func (c *Case) IsNative() bool { return c.Engine == native }

// Setenv adds a variable to the environment of the case's later commands.
func (c *Case) Setenv(name, value string) { c.Env = append(c.Env, name+"="+value) }

// Must ends the case if err is not nil.
func (c *Case) Must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// Path resolves a path that is absolute, starts with ~/, or is relative to the workspace.
func (c *Case) Path(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(c.Home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.Workspace, path)
}

// Mkdir makes a directory and its parents for the case's user, and returns its path.
func (c *Case) Mkdir(path string) string {
	c.Helper()
	path = c.Path(path)
	if !c.Exists(path) {
		c.Mkdir(filepath.Dir(path))
		c.Must(os.Mkdir(path, 0o755))
		c.Must(c.own(path))
	}
	return path
}

// Write makes a file and its parents for the case's user, and returns its path.
// A file that starts with #! is executable.
func (c *Case) Write(path, content string) string {
	c.Helper()
	path = c.Path(path)
	c.Mkdir(filepath.Dir(path))
	mode := fs.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	c.Must(os.WriteFile(path, []byte(content), mode))
	c.Must(c.own(path))
	return path
}

// Read returns a file's content, as the host sees it.
func (c *Case) Read(path string) string {
	c.Helper()
	content, err := os.ReadFile(c.Path(path))
	c.Must(err)
	return string(content)
}

// Exists reports whether the host has anything, a dangling link included, at path.
func (c *Case) Exists(path string) bool {
	c.Helper()
	_, err := os.Lstat(c.Path(path))
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	c.Must(err)
	return true
}
