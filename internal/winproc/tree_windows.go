package winproc

import (
	"errors"
	"math"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// killed is the exit status of a process that Kill ended, as SIGKILL's is elsewhere.
const killed = 128 + 9

// Limits hold for a whole tree. Zero is no limit.
type Limits struct {
	Memory    int64
	Processes int
	CPUs      float64
}

// Tree is a process and all its descendants.
type Tree struct {
	job, first windows.Handle
	// messages is the completion port on which the job reports.
	messages windows.Handle
}

// newTree sets no user-interface limits: with them the job could not hold
// another, and the guest, cargo and Python's launcher each make one.
func newTree(limits Limits) (*Tree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	t := &Tree{job: job}
	var extended windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	basic := &extended.BasicLimitInformation
	// A crash must not wait for someone to close a dialog.
	basic.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
	if limits.Memory > 0 {
		basic.LimitFlags |= windows.JOB_OBJECT_LIMIT_JOB_MEMORY
		extended.JobMemoryLimit = uintptr(limits.Memory)
	}
	if limits.Processes > 0 {
		basic.LimitFlags |= windows.JOB_OBJECT_LIMIT_ACTIVE_PROCESS
		basic.ActiveProcessLimit = uint32(min(limits.Processes, math.MaxInt32))
	}
	err = setJob(job, windows.JobObjectExtendedLimitInformation, &extended)
	if err == nil && limits.CPUs > 0 {
		// The rate is in hundredths of a percent of the whole machine.
		const enable, hardCap, whole = 0x1, 0x4, 10000
		rate := min(max(limits.CPUs/float64(windows.GetActiveProcessorCount(windows.ALL_PROCESSOR_GROUPS))*whole, 1), whole)
		err = setJob(job, windows.JobObjectCpuRateControlInformation, &[2]uint32{enable | hardCap, uint32(rate)})
	}
	if err == nil && (limits.Memory > 0 || limits.Processes > 0) {
		if t.messages, err = windows.CreateIoCompletionPort(windows.InvalidHandle, 0, 0, 1); err == nil {
			err = setJob(job, windows.JobObjectAssociateCompletionPortInformation, &[2]windows.Handle{0, t.messages})
		}
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// pinned calls do with the address and size of a value, for the calls that take them as integers.
func pinned[T any](value *T, do func(address uintptr, size uint32) error) error {
	var pinner runtime.Pinner
	pinner.Pin(value)
	defer pinner.Unpin()
	return do(uintptr(unsafe.Pointer(value)), uint32(unsafe.Sizeof(*value)))
}

func setJob[T any](job windows.Handle, class uint32, info *T) error {
	return pinned(info, func(address uintptr, size uint32) error {
		_, err := windows.SetInformationJobObject(job, class, address, size)
		return err
	})
}

// Wait returns the first process's exit status.
func (t *Tree) Wait() (int, error) {
	var status uint32
	_, err := windows.WaitForSingleObject(t.first, windows.INFINITE)
	if err == nil {
		err = windows.GetExitCodeProcess(t.first, &status)
	}
	return int(status), err
}

// accounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type accounting struct {
	_      [4]int64
	_, _   uint32
	active uint32
	_      uint32
}

// Kill ends every process, and waits until they have ended.
func (t *Tree) Kill() error {
	const patience = 5 * time.Second
	for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
		var now accounting
		if err := errors.Join(windows.TerminateJobObject(t.job, killed), pinned(&now, func(address uintptr, size uint32) error {
			return windows.QueryInformationJobObject(t.job, windows.JobObjectBasicAccountingInformation, address, size, nil)
		})); err != nil || now.active == 0 {
			return err
		}
	}
	return errors.New("a killed process has not ended")
}

// LimitReached returns "memory" or "pids" if the tree has run into that limit.
func (t *Tree) LimitReached() string {
	const processLimit, memoryLimit = 3, 10 // JOB_OBJECT_MSG_*
	for t.messages != 0 {
		var message uint32
		var key, process uintptr // a process id where others put a pointer
		if windows.GetQueuedCompletionStatus(t.messages, &message, &key, (**windows.Overlapped)(unsafe.Pointer(&process)), 0) != nil {
			break
		}
		switch message {
		case memoryLimit:
			return "memory"
		case processLimit:
			return "pids"
		}
	}
	return ""
}

// InAppContainer asks the system whether the first process is in one.
func (t *Tree) InAppContainer() bool {
	const tokenIsAppContainer = 29
	var token windows.Token
	if windows.OpenProcessToken(t.first, windows.TOKEN_QUERY, &token) != nil {
		return false
	}
	defer token.Close()
	var answer, size uint32
	err := windows.GetTokenInformation(token, tokenIsAppContainer, (*byte)(unsafe.Pointer(&answer)), 4, &size)
	return err == nil && answer != 0
}

// Close kills what is left, without waiting.
func (t *Tree) Close() {
	for _, handle := range []windows.Handle{t.job, t.first, t.messages} {
		if handle != 0 {
			_ = windows.CloseHandle(handle)
		}
	}
}
