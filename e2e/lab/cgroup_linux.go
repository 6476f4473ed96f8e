package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// CgroupRoot is where the cgroup hierarchies are mounted.
const CgroupRoot = "/sys/fs/cgroup"

// A hierarchy is one tree of a cgroup v1 or hybrid machine. With v2 alone, a
// group that holds processes cannot hand controllers to a child, so there the
// daemons use the machine's own tree.
type hierarchy struct {
	mount, kind string
	controllers string
	own         string // the directory of this process's group
}

func hierarchies() ([]hierarchy, error) {
	data, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var all []hierarchy
	for line := range strings.Lines(string(data)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		name, kind := strings.TrimPrefix(fields[1], "name="), "cgroup"
		if name == "" {
			name, kind = "unified", "cgroup2"
		}
		mount := filepath.Join(CgroupRoot, name)
		if _, err := os.Stat(mount); err == nil {
			all = append(all, hierarchy{mount, kind, fields[1], filepath.Join(mount, fields[2])})
		}
	}
	return all, nil
}

// joinCgroups moves this process into a new child of each of its groups, so
// that the caller's own limits still apply to the whole lab.
// It asks for a cgroup namespace only if it did: the machine's own tree is out
// of reach from inside one.
func joinCgroups(name string) (cloneFlags uintptr, err error) {
	all, err := hierarchies()
	if err != nil || len(all) == 0 {
		return 0, err
	}
	for _, h := range all {
		group := filepath.Join(h.own, name)
		if err := os.Mkdir(group, 0o755); err != nil {
			return 0, err
		}
		if h.controllers == "cpuset" { // A new cpuset has no CPUs and takes no process.
			if err := run("cp", filepath.Join(h.own, "cpuset.cpus"), filepath.Join(h.own, "cpuset.mems"), group); err != nil {
				return 0, err
			}
		}
		if err := os.WriteFile(filepath.Join(group, "cgroup.procs"), []byte("0"), 0); err != nil {
			return 0, err
		}
	}
	return syscall.CLONE_NEWCGROUP, nil
}

// mountCgroups makes the lab's groups the roots of what it sees.
func mountCgroups() error {
	all, err := hierarchies()
	if err != nil {
		return err
	}
	for _, h := range all {
		if err := syscall.Unmount(h.mount, syscall.MNT_DETACH); err != nil {
			return &os.PathError{Op: "unmount", Path: h.mount, Err: err}
		}
		if err := mount("cgroup", h.mount, h.kind, 0, h.controllers); err != nil {
			return err
		}
	}
	return nil
}

func removeCgroups(name string) error {
	all, err := hierarchies()
	for _, h := range all {
		var groups []string
		_ = filepath.WalkDir(filepath.Join(h.own, name), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return nil
		})
		for _, group := range slices.Backward(groups) {
			err = errors.Join(err, os.Remove(group))
		}
	}
	return err
}
