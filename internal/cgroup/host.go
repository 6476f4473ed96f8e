package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// host is where cgroups are mounted, and the text of /proc/self/cgroup.
type host struct{ mount, own string }

// parentFor returns the cgroup under which this process may make one for controller.
//
// In version 1 that is its own. In version 2 a cgroup with processes cannot
// hand controllers down, so it is the nearest ancestor that hands down all that
// are wanted, as a systemd user session's does.
func (h host) parentFor(controller string, wanted []string) (dir string, unified bool, err error) {
	var own string
	for line := range strings.Lines(h.own) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(fields) < 3:
		case fields[1] == "":
			own = fields[2]
		case slices.Contains(strings.Split(fields[1], ","), controller):
			if dir = filepath.Join(h.mount, fields[1], fields[2]); mayJoin(dir) {
				return dir, false, nil
			}
			return "", false, fmt.Errorf("this user may not make a %s cgroup under %s", controller, dir)
		}
	}
	for dir = filepath.Join(h.mount, own); strings.HasPrefix(dir, h.mount); dir = filepath.Dir(dir) {
		handed, _ := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control"))
		missing := func(name string) bool { return !slices.Contains(strings.Fields(string(handed)), name) }
		if !slices.ContainsFunc(wanted, missing) && mayJoin(dir) {
			return dir, true, nil
		}
	}
	return "", false, fmt.Errorf("no cgroup that this user controls hands down %s", strings.Join(wanted, " and "))
}

// mayJoin reports whether this process may move processes within a cgroup.
func mayJoin(dir string) bool {
	procs, err := os.OpenFile(filepath.Join(dir, "cgroup.procs"), os.O_WRONLY, 0)
	return err == nil && procs.Close() == nil
}
