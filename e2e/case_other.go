//go:build !linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

// login is a fresh home for the calling user. There is no lab, and no other user.
type login struct {
	Home, Workspace string
	Env             []string
}

// Main runs the suite and returns its exit status.
func Main(m *testing.M) int {
	if err := lab.BuildSbx(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

func newLogin(t *testing.T, engine string, _ bool) *login {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	g := &login{Home: home, Workspace: filepath.Join(home, "work")}
	g.Env = os.Environ()
	if runtime.GOOS == "windows" {
		// Every toolchain that the variables lead to would have its access lists changed.
		g.Env = []string{"PATH=" + filepath.Join(os.Getenv("SystemRoot"), "System32")}
		for _, name := range []string{"SystemRoot", "ComSpec", "PATHEXT", "LOCALAPPDATA", "TEMP", "TMP"} {
			g.Env = append(g.Env, name+"="+os.Getenv(name))
		}
	}
	g.Env = append(g.Env, "HOME="+home, "USERPROFILE="+home, "SBX_STATE_DIR="+filepath.Join(home, "state"), "SBX_ENGINE="+engine)
	if err := os.Mkdir(g.Workspace, 0o755); err != nil {
		t.Fatal(err)
	}
	return g
}

// Command prepares a program to run in the workspace.
func (g *login) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = g.Workspace, slices.Clone(g.Env)
	return cmd
}

// IsRoot reports whether the case runs as root.
func (*login) IsRoot() bool { return os.Geteuid() == 0 }

func (*login) own(string) error { return nil }

func sbxPath() string { return os.Getenv(lab.BinaryVar) }

func exitStatus(state *os.ProcessState) int { return state.ExitCode() }
