// Package bwrap is the native engine on Linux: bubblewrap with every namespace,
// and the gate accepting directly on sockets of the sandbox's network namespace.
package bwrap

import (
	"strconv"

	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/runtime"
)

const (
	// guestPath is where the executable appears. It is mounted rather than run
	// from a descriptor, so that /proc/self/exe leads to a read-only file.
	guestPath = "/.sbx"
	// fileStatus is where bubblewrap writes the guest's process id.
	fileStatus = wire.FileSockets + 1
)

// arguments renders a staged plan. Neither the command nor its environment is
// among them: those travel on the wire.
func arguments(plan *runtime.Plan, executable string, root bool) []string {
	args := []string{
		"--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
		"--hostname", runtime.Hostname, "--cap-drop", "ALL", "--as-pid-1", "--json-status-fd", strconv.Itoa(fileStatus),
		"--proc", "/proc", "--dev", "/dev", "--ro-bind", executable, guestPath,
	}
	if root {
		// Root needs no capability to write the host's settings in /proc/sys, and
		// bubblewrap takes that directory's mode to mean that nobody can.
		args = append(args, "--remount-ro", "/proc")
	}
	for _, link := range plan.RootLinks {
		args = append(args, "--symlink", link.Target, link.Path)
	}
	for _, mount := range plan.Mounts {
		bind := "--bind"
		if mount.ReadOnly {
			bind = "--ro-bind"
		}
		args = append(args, bind, mount.Source, mount.Path)
	}
	return append(args, "--remount-ro", "/", "--chdir", "/", "--", guestPath, wire.GuestMode, wire.OverFiles)
}
