package guest

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets in the kernel's seccomp_data. Of an argument the filter reads the low
// half, which is all that the kernel uses of these.
const (
	dataNumber = 0
	dataArch   = 4
	dataArg0   = 16
	dataArg1   = 24
)

const (
	allow   = unix.SECCOMP_RET_ALLOW
	refuse  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	unknown = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)

	// lastSyscall is the newest that this filter was written for (file_setattr).
	// Later ones, and the x32 ABI, do not exist in the sandbox.
	lastSyscall = 469

	namespaceFlags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
)

type program []unix.SockFilter

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func answer(verdict uint32) program { return program{{Code: unix.BPF_RET | unix.BPF_K, K: verdict}} }

// when runs then, which must end in an answer, if the loaded word passes a test.
func when(test uint16, value uint32, then ...program) program {
	body := slices.Concat(then...)
	return append(program{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(body))}}, body...)
}

// oneOf answers if the loaded word is any of values.
func oneOf(verdict uint32, values ...uint32) program {
	var p program
	for i, value := range values {
		p = append(p, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: uint8(len(values) - 1 - i)})
	}
	p[len(p)-1].Jf = 1
	return append(p, answer(verdict)...)
}

// syscallFilter closes the kernel interfaces that namespaces do not separate,
// and those that would give a command capabilities again.
func syscallFilter(arch uint32) program {
	noNamespaces := slices.Concat(load(dataArg0), when(unix.BPF_JSET, namespaceFlags, answer(refuse)), answer(allow))
	// Other families, such as vsock, reach past the network namespace.
	usualFamilies := slices.Concat(load(dataArg0),
		oneOf(allow, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK),
		answer(unix.SECCOMP_RET_ERRNO|uint32(unix.EAFNOSUPPORT)))
	return slices.Concat(
		load(dataArch),
		when(unix.BPF_JEQ, arch,
			load(dataNumber),
			when(unix.BPF_JGT, lastSyscall, answer(unknown)),
			// A filter cannot see into these, and programs fall back when they are absent.
			oneOf(unknown, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER),
			oneOf(refuse,
				unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
				unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR,
				unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
				unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
				unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_REBOOT,
				unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_FANOTIFY_INIT),
			when(unix.BPF_JEQ, unix.SYS_CLONE, noNamespaces),
			when(unix.BPF_JEQ, unix.SYS_UNSHARE, noNamespaces),
			when(unix.BPF_JEQ, unix.SYS_SOCKET, usualFamilies),
			when(unix.BPF_JEQ, unix.SYS_SOCKETPAIR, usualFamilies),
			when(unix.BPF_JEQ, unix.SYS_IOCTL, load(dataArg1), oneOf(refuse, unix.TIOCSTI, unix.TIOCLINUX), answer(allow)),
			answer(allow),
		),
		// Another ABI numbers its calls differently.
		answer(unix.SECCOMP_RET_KILL_PROCESS),
	)
}

// filterSyscalls installs the filter, and no_new_privs, on every thread.
func filterSyscalls() error {
	arch := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if arch == 0 {
		return fmt.Errorf("sbx has no seccomp filter for %s", runtime.GOARCH)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	filter := syscallFilter(arch)
	prog := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	} else if thread != 0 {
		return fmt.Errorf("install the seccomp filter: thread %d did not take it", thread)
	}
	return nil
}
