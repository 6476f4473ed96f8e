package state

import (
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

func janitorCommand(dir string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, JanitorMode, dir)
	cmd.Dir = filepath.Dir(dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
	// sshd kills its job as soon as sbx ends. Asking to leave a job that forbids it is an error.
	if mayLeaveJob() {
		cmd.SysProcAttr.CreationFlags |= windows.CREATE_BREAKAWAY_FROM_JOB
	}
	return cmd, nil
}

// mayLeaveJob reports whether this process is in a job that lets a child out.
func mayLeaveJob() bool {
	job := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	var pinner runtime.Pinner // the address travels as an integer
	pinner.Pin(job)
	defer pinner.Unpin()
	err := windows.QueryInformationJobObject(0, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(job)), uint32(unsafe.Sizeof(*job)), nil)
	return err == nil && job.BasicLimitInformation.LimitFlags&windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK != 0
}

// awaitWaking returns when the pipe closes.
func awaitWaking() { _, _ = io.Copy(io.Discard, os.Stdin) }

// lock takes a byte far past the end, because Windows locks also bar reading.
func lock(journal *os.File, wait bool) error {
	how := uint32(windows.LOCKFILE_EXCLUSIVE_LOCK)
	if !wait {
		how |= windows.LOCKFILE_FAIL_IMMEDIATELY
	}
	err := windows.LockFileEx(windows.Handle(journal.Fd()), how, 0, 1, 0, &windows.Overlapped{OffsetHigh: math.MaxInt32})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return errLive
	}
	return err
}

// unlock has nothing to do: no process inherits a lock, and closing the file ends it.
func unlock(*os.File) {}
