// Package cgroup limits a process tree with Linux control groups, version 1 or
// 2, and tells afterwards which limit it reached.
package cgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// GuestTasks is the guest's share of a pids limit, which counts threads.
// Engines add it to what the user asked for.
const GuestTasks = 12

const cpuPeriod = 100_000 // microseconds

// Limits are zero where there is none.
type Limits struct {
	Memory int64
	PIDs   int
	CPUs   float64
}

// setting is a value for one of a controller's files.
type setting struct {
	file, value string
	// swap settings exist only where the kernel accounts for swap.
	swap bool
}

func (l Limits) settings(controller string, unified bool) []setting {
	memory, quota := strconv.FormatInt(l.Memory, 10), max(1000, int(l.CPUs*cpuPeriod))
	switch {
	case controller == "pids":
		return []setting{{file: "pids.max", value: strconv.Itoa(l.PIDs + GuestTasks)}}
	case controller == "memory" && unified:
		return []setting{{file: "memory.max", value: memory}, {"memory.swap.max", "0", true}}
	case controller == "memory":
		return []setting{{file: "memory.limit_in_bytes", value: memory}, {"memory.memsw.limit_in_bytes", memory, true}, {file: "memory.swappiness", value: "0"}}
	case unified:
		return []setting{{file: "cpu.max", value: fmt.Sprint(quota, cpuPeriod)}}
	}
	return []setting{{file: "cpu.cfs_period_us", value: strconv.Itoa(cpuPeriod)}, {file: "cpu.cfs_quota_us", value: strconv.Itoa(quota)}}
}

func (l Limits) controllers() []string {
	var names []string
	for name, limited := range map[string]bool{"memory": l.Memory > 0, "pids": l.PIDs > 0, "cpu": l.CPUs > 0} {
		if limited {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Group is a set of cgroups that enforce some limits.
type Group struct {
	// Dirs is all that Remove needs.
	Dirs     []string
	settings map[string][]setting
}

// Place finds where this process may make cgroups for the limits. It makes nothing.
func Place(name string, limits Limits) (*Group, error) {
	g := &Group{}
	if limits == (Limits{}) {
		return g, nil
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	return g, g.place(host{"/sys/fs/cgroup", string(own)}, name, limits)
}

func (g *Group) place(h host, name string, limits Limits) error {
	g.settings = map[string][]setting{}
	for _, controller := range limits.controllers() {
		parent, unified, err := h.parentFor(controller, limits.controllers())
		if err != nil {
			return err
		}
		dir := filepath.Join(parent, name)
		if g.settings[dir] == nil {
			g.Dirs = append(g.Dirs, dir)
		}
		g.settings[dir] = append(g.settings[dir], limits.settings(controller, unified)...)
	}
	return nil
}

// Enter makes the cgroups and moves a process into them.
func (g *Group) Enter(pid int) error {
	for _, dir := range g.Dirs {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		for _, s := range append(g.settings[dir], setting{file: "cgroup.procs", value: strconv.Itoa(pid)}) {
			file := filepath.Join(dir, s.file)
			if _, err := os.Stat(file); s.swap && err != nil {
				continue
			}
			if err := os.WriteFile(file, []byte(s.value), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// Remove removes cgroups, waiting a little for their processes to be gone.
func Remove(ctx context.Context, dirs []string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for _, dir := range dirs {
		for err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist); err = os.Remove(dir) {
			if ctx.Err() != nil {
				return err
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	return nil
}

// LimitReached returns "memory" or "pids" if one of these cgroups has killed or
// refused a process, and otherwise "".
func LimitReached(dirs ...string) string {
	var memory, pids string
	for _, dir := range dirs {
		if counted(dir, "memory.events", "oom_kill") || counted(dir, "memory.oom_control", "oom_kill") {
			memory = "memory"
		}
		if counted(dir, "pids.events", "max") {
			pids = "pids"
		}
	}
	return cmp.Or(memory, pids)
}

func counted(dir, file, counter string) bool {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	fields := strings.Fields(string(text))
	at := slices.Index(fields, counter)
	return at >= 0 && at+1 < len(fields) && fields[at+1] != "0"
}
