package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
)

// checkBoundary makes sure that the engine built what the plan meant. It
// returns a function that keeps watch from that moment on, and calls stop if a
// mask comes off.
func checkBoundary(start *wire.Start) (watch func(stop func(error)), err error) {
	// The watch comes first, so that nothing can change unseen after the check.
	w, err := newWatcher(start.Mounts)
	if err != nil {
		return nil, err
	}
	readOnly := map[string]bool{}
	for _, mount := range start.Mounts {
		found, err := identityOf(mount.Path)
		if err != nil {
			return nil, fmt.Errorf("check the mount at %s: %w", mount.Path, err)
		}
		if mount.Inode != 0 && found != (identity{mount.Device, mount.Inode}) || !witnessed(mount) {
			return nil, hint.Errorf("if it changed just now, run the command again; a container engine's daemon must see the same files as sbx",
				"%s in the sandbox is not the file that sbx meant to show there", mount.Path)
		}
		w.expect(mount, found)
		readOnly[mount.Path] = mount.ReadOnly
	}
	if start.Sealed != "" && !errors.Is(unix.Access(start.Sealed+"/.", unix.F_OK), unix.EACCES) {
		return nil, fmt.Errorf("this engine lets the command enter %s, which would expose masked files", start.Sealed)
	}
	return w.watch, checkReadOnly(readOnly)
}

func witnessed(mount wire.Mount) bool {
	if mount.Witness == nil {
		return true
	}
	info, err := os.Lstat(filepath.Join(mount.Path, mount.Witness.Name))
	return err == nil && (mount.Witness.Name != "" || info.ModTime().Unix() == mount.Witness.Modified)
}

type identity struct{ device, inode uint64 }

func identityOf(path string) (identity, error) {
	var stat unix.Stat_t
	err := unix.Lstat(path, &stat)
	return identity{stat.Dev, stat.Ino}, err
}

// checkReadOnly looks at every writable mount, since some engines do not carry
// "read-only" down to the mounts that a host directory holds.
func checkReadOnly(readOnly map[string]bool) error {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(table)) {
		fields := strings.SplitN(line, " ", 7)
		if len(fields) < 7 || strings.HasPrefix(fields[5], "ro") {
			continue
		}
		point := unescapeMountPoint(fields[4])
		planned := point
		for _, found := readOnly[planned]; !found && planned != "/"; _, found = readOnly[planned] {
			planned = filepath.Dir(planned)
		}
		// A mount that another covers, or that cannot be reached, does no harm.
		var fs unix.Statfs_t
		if readOnly[planned] && unix.Statfs(point, &fs) == nil && fs.Flags&unix.ST_RDONLY == 0 {
			return hint.Errorf("hide it with --hide, or use --engine native", "the engine left %s writable, though it must be read-only", point)
		}
	}
	return nil
}

// unescapeMountPoint undoes the kernel's octal escapes.
func unescapeMountPoint(field string) string {
	parts := strings.Split(field, `\`)
	for i, part := range parts[1:] {
		if code, err := strconv.ParseUint(part[:min(3, len(part))], 8, 8); err == nil {
			parts[i+1] = string([]byte{byte(code)}) + part[3:]
		}
	}
	return strings.Join(parts, "")
}
