package guest

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/wire"
)

// The Landlock versions that brought what sbx uses.
const (
	landlockRefer    = 2
	landlockTruncate = 3
	landlockScopes   = 6
	landlockSockets  = 9
)

func landlockVersion() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// BlocksNewSockets reports whether this kernel can keep a command from host
// Unix sockets that appear after the run has started.
func BlocksNewSockets() bool { return landlockVersion() >= landlockSockets }

// GuardsPassedFiles reports whether this kernel can keep a command from
// reopening a standard stream's file for more than it was passed for.
func GuardsPassedFiles() bool { return landlockVersion() >= landlockTruncate }

// restrictThread adds what mounts cannot do, as far as the kernel goes: no
// connection to a Unix socket that was made outside, no signal to the guest,
// no reopening of a passed file for more than it was passed for, and no writing
// to a file system that the host mounts later.
func restrictThread(start *wire.Start) error {
	version := landlockVersion()
	if version < landlockRefer {
		return nil // any ruleset would forbid moving files between directories
	}
	const (
		reading = unix.LANDLOCK_ACCESS_FS_READ_FILE
		writing = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE

		changing = writing | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
			unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
			unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO
	)
	// Any ruleset forbids moving files between directories unless it says otherwise.
	inside := uint64(unix.LANDLOCK_ACCESS_FS_REFER)
	passed := map[int]uint64{}
	for n, route := range start.Stdio {
		var stat unix.Stat_t
		if fd := wire.FileStdin + n; route == wire.Passed && unix.Fstat(fd, &stat) == nil {
			passed[fd] = [3]uint64{reading, writing, writing}[n]
			// This makes every open slower, and an empty output has nothing to protect.
			if stat.Mode&unix.S_IFMT == unix.S_IFREG && (n == 0 || stat.Size > 0) {
				inside |= reading | writing
			}
		}
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: inside}
	writable := map[string]uint64{}
	if start.LateMounts {
		attr.Handled_access_fs |= changing
		inside &^= changing
		writable["/dev"], writable["/proc"] = changing, changing
		for _, mount := range start.Mounts {
			if info, err := os.Stat(mount.Path); err == nil && !mount.ReadOnly {
				if writable[mount.Path] = writing; info.IsDir() {
					writable[mount.Path] = changing
				}
			}
		}
	}
	if version < landlockTruncate {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version >= landlockScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	if version >= landlockSockets {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return fmt.Errorf("create the Landlock ruleset: %w", errno)
	}
	rules := ruleset{int(fd), attr.Handled_access_fs}
	defer unix.Close(rules.fd)

	errs := []error{rules.allowPath("/", inside)}
	for path, access := range writable {
		errs = append(errs, rules.allowPath(path, access))
	}
	for _, socket := range start.Sockets {
		errs = append(errs, rules.allowPath(socket, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX))
	}
	for fd, access := range passed {
		// A pipe takes no rule and needs none.
		_ = rules.allow(fd, access)
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, fd, 0, 0); errno != 0 {
		errs = append(errs, errno)
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("apply Landlock: %w", err)
	}
	return nil
}

type ruleset struct {
	fd      int
	handled uint64
}

func (r ruleset) allowPath(path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer unix.Close(fd)
	return r.allow(fd, access)
}

func (r ruleset) allow(fd int, access uint64) error {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access & r.handled, Parent_fd: int32(fd)}
	if rule.Allowed_access == 0 {
		return nil
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r.fd), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
