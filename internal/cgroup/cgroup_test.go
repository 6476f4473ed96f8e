//go:build unix

package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// tree writes files in the layout of a cgroup mount. The conformance suite
// tests the kernel's own, in the one version that the machine has.
func tree(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestPlaceInVersion2(t *testing.T) {
	h := host{own: "0::/user/app/shell.scope\n", mount: tree(t, map[string]string{
		"user/cgroup.procs": "", "user/cgroup.subtree_control": "cpu memory pids\n",
		"user/app/cgroup.procs": "", "user/app/cgroup.subtree_control": "memory pids\n",
		"user/app/shell.scope/cgroup.procs": "",
	})}
	var near, far Group
	if err := errors.Join(near.place(h, "run", Limits{Memory: 5, PIDs: 1}), far.place(h, "run", Limits{PIDs: 1, CPUs: 0.5}), far.Enter(7)); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(near.Dirs, []string{h.mount + "/user/app/run"}) || !slices.Equal(far.Dirs, []string{h.mount + "/user/run"}) {
		t.Error(near.Dirs, far.Dirs)
	}
	for file, want := range map[string]string{"cpu.max": "50000 100000", "pids.max": "13", "cgroup.procs": "7"} {
		if got, _ := os.ReadFile(filepath.Join(far.Dirs[0], file)); string(got) != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
	h.own = "0::/system/ssh.service\n"
	if err := new(Group).place(h, "run", Limits{Memory: 5}); err == nil || !strings.Contains(err.Error(), "hands down memory") {
		t.Errorf("outside a delegated tree: %v", err)
	}
}

func TestLimitReached(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"":       {"memory.events": "max 9\noom_kill 0\n", "memory.oom_control": "oom_kill_disable 1\noom_kill 0\n", "pids.events": "max 0\n"},
		"memory": {"memory.events": "oom 1\noom_kill 1\n", "pids.events": "max 2\n"},
		"pids":   {"pids.events": "max 2\n"},
	} {
		if got := LimitReached(tree(t, files)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
