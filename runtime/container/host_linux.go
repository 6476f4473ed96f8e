package container

import (
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/guest"
)

func blocksNewSockets() bool { return guest.BlocksNewSockets() }

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name)
	return unix.ByteSliceToString(name.Release[:])
}

// writableMounts lists the host's mount points that are not read-only. What it
// misses, the guest finds and refuses.
func writableMounts() []string {
	table, _ := mountinfo.GetMounts(nil)
	var points []string
	for _, m := range table {
		if strings.HasPrefix(m.Options, "rw") && m.FSType != "autofs" {
			points = append(points, m.Mountpoint)
		}
	}
	slices.Sort(points)
	return slices.Compact(points)
}
