package guest

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

func TestSyscallFilter(t *testing.T) {
	const arch = 7
	var instructions []bpf.Instruction
	for _, f := range syscallFilter(arch) {
		instructions = append(instructions, bpf.RawInstruction{Op: f.Code, Jt: f.Jt, Jf: f.Jf, K: f.K}.Disassemble())
	}
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ arch, number, arg0, arg1, want uint32 }{
		"read":             {arch, unix.SYS_READ, 0, 0, allow},
		"another ABI":      {arch + 1, unix.SYS_READ, 0, 0, unix.SECCOMP_RET_KILL_PROCESS},
		"x32":              {arch, 0x40000000 | unix.SYS_READ, 0, 0, unknown},
		"first of a list":  {arch, unix.SYS_KEYCTL, 0, 0, refuse},
		"last of a list":   {arch, unix.SYS_FANOTIFY_INIT, 0, 0, refuse},
		"clone3":           {arch, unix.SYS_CLONE3, 0, 0, unknown},
		"a thread":         {arch, unix.SYS_CLONE, unix.CLONE_VM | unix.CLONE_THREAD, 0, allow},
		"a user namespace": {arch, unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_VM, 0, refuse},
		"unshare":          {arch, unix.SYS_UNSHARE, unix.CLONE_NEWUSER, 0, refuse},
		"a Unix socket":    {arch, unix.SYS_SOCKET, unix.AF_UNIX, 0, allow},
		"vsock":            {arch, unix.SYS_SOCKET, unix.AF_VSOCK, 0, unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)},
		"window size":      {arch, unix.SYS_IOCTL, 0, unix.TIOCGWINSZ, allow},
		"pushed keys":      {arch, unix.SYS_IOCTL, 0, unix.TIOCSTI, refuse},
	} {
		// The VM loads words as a packet filter does: big-endian.
		data := make([]byte, 64)
		for offset, word := range map[int]uint32{dataArch: c.arch, dataNumber: c.number, dataArg0: c.arg0, dataArg1: c.arg1} {
			binary.BigEndian.PutUint32(data[offset:], word)
		}
		if got, err := vm.Run(data); err != nil || uint32(got) != c.want {
			t.Errorf("%s: verdict %#x, want %#x (%v)", name, got, c.want, err)
		}
	}
}
