package runtime

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/profiles"
)

var linuxPrivate = []string{"/run", "/tmp", "/var/tmp"}

func linuxSystem(policy profiles.Policy) []string {
	dirs := []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/sys/devices/system/cpu"}
	if slices.Contains(policy.Allow, "@apt") {
		dirs = append(dirs, "/var/lib/apt/lists", "/var/lib/dpkg")
	}
	return dirs
}

// hostHazards finds what a read-only mount does not make safe.
func (p *Plan) hostHazards(rules Table) []Entry {
	if !p.View.Mounts {
		return nil
	}
	// Nearly all sockets are in /run, which only a rule or the workspace can show.
	hazards := hostSockets(func(path string) bool {
		return !Within(path, "/run") || rules.At(path).Access >= Read || Within(path, p.Roots.Workspace)
	})
	if os.Geteuid() == 0 && !p.View.Image {
		hazards = slices.Concat(hazards, rootOnly("/etc"), rootOnly("/usr/local/etc"))
	}
	return hazards
}

// hostSockets lists the named Unix sockets of this network namespace, since
// connect works through a read-only mount.
func hostSockets(mayShow func(path string) bool) []Entry {
	table, _ := os.ReadFile("/proc/net/unix")
	var paths []string
	for line := range strings.Lines(string(table)) {
		if at := strings.Index(line, " /"); at >= 0 {
			if path := strings.TrimSuffix(line[at+1:], "\n"); mayShow(path) {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	var sockets []Entry
	for _, path := range slices.Compact(paths) {
		if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeSocket != 0 {
			sockets = append(sockets, Entry{Path: reachable(path), Why: "a host process's socket"})
		}
	}
	return sockets
}

// rootOnly lists what other users cannot read below dir. A command that runs
// as root has no capabilities, but it still owns those files.
func rootOnly(dir string) []Entry {
	var secrets []Entry
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		info, err := entry.Info()
		switch {
		case err != nil:
		case info.IsDir() && info.Mode()&0o005 == 0o005:
			secrets = append(secrets, rootOnly(path)...)
		case info.IsDir() || info.Mode()&0o004 == 0 && info.Size() > 0:
			secrets = append(secrets, Entry{Path: path, Why: "a file that only root may read"})
		}
	}
	return secrets
}
