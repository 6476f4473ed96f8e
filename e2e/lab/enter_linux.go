package lab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// The program re-executes itself once for each stage.
const (
	stageVar   = "SBX_LAB_STAGE"
	scratchVar = "SBX_LAB_SCRATCH"

	stageInit    = "init"    // PID 1 of the lab: its death ends every process
	stageBody    = "body"    // furnishes the lab and runs the caller's function
	stageSweeper = "sweeper" // outside the lab: removes what the kernel does not
)

// Options say how a lab is made.
type Options struct {
	// Prepare runs once, before the lab closes and as the calling user: the
	// place to build and download. It hands results on with [os.Setenv].
	Prepare func() error
	// OnDisk keeps homes and images on the disk instead of in memory. That is
	// slower, and what a benchmark has to measure.
	OnDisk bool
}

// Main runs body as root in a new lab and returns the status to exit with.
// It re-executes the program with the same arguments, through sudo if need be,
// so call it first in main or TestMain.
func Main(opts Options, body func(*Lab) int) int {
	status, err := runStage(opts, body)
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		return 1
	}
	return status
}

func runStage(opts Options, body func(*Lab) int) (int, error) {
	scratch := os.Getenv(scratchVar)
	switch os.Getenv(stageVar) {
	case stageInit:
		return runInit(scratch)
	case stageBody:
		l, err := furnish(scratch, opts)
		if err != nil {
			return 0, err
		}
		return body(l), nil
	case stageSweeper:
		return 0, sweep(scratch)
	case "":
		if opts.Prepare != nil {
			if err := opts.Prepare(); err != nil {
				return 0, err
			}
		}
	}
	if os.Geteuid() != 0 {
		return 0, becomeRoot()
	}
	return launch()
}

func becomeRoot() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	sudo, err := exec.LookPath("sudo")
	if err != nil {
		return fmt.Errorf("making a lab takes root: %w", err)
	}
	args := []string{"sudo", "--preserve-env", "env", stageVar + "=prepared", "PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), self}
	return syscall.Exec(sudo, append(args, os.Args[1:]...), os.Environ())
}

func stage(name, scratch string, attr *syscall.SysProcAttr) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: os.Args, SysProcAttr: attr,
		Env:   append(os.Environ(), stageVar+"="+name, scratchVar+"="+scratch),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
}

func launch() (int, error) {
	scratch, err := os.MkdirTemp("/var/tmp", "sbx-lab-")
	if err != nil {
		return 0, err
	}
	sweeper := stage(stageSweeper, scratch, &syscall.SysProcAttr{Setsid: true})
	sweeper.Stdin, sweeper.Stdout = nil, nil
	alive, err := sweeper.StdinPipe()
	if err != nil {
		return 0, err
	}
	if err := sweeper.Start(); err != nil {
		return 0, errors.Join(err, os.Remove(scratch))
	}

	runtime.LockOSThread() // Pdeathsig follows the thread that forks.
	first := stage(stageInit, scratch, &syscall.SysProcAttr{
		Pdeathsig:  syscall.SIGKILL,
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS,
	})
	status, err := supervise(first)
	return status, errors.Join(err, alive.Close(), sweeper.Wait())
}

func runInit(scratch string) (int, error) {
	flags, err := joinCgroups(filepath.Base(scratch))
	if err != nil {
		return 0, err
	}
	return supervise(stage(stageBody, scratch, &syscall.SysProcAttr{Cloneflags: flags}))
}

// supervise starts cmd and reaps children, orphans included, until it ends.
func supervise(cmd *exec.Cmd) (int, error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("entering new namespaces: %w", err)
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s)
		}
	}()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, err
		}
		if pid == cmd.Process.Pid {
			return shellStatus(status), nil
		}
	}
}

// Status is the exit status of an ended process as a shell reports it.
func Status(state *os.ProcessState) int {
	status, _ := state.Sys().(syscall.WaitStatus)
	return shellStatus(status)
}

func shellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// sweep waits for the launcher to end, however it does, and then for the
// kernel to finish off the lab's processes.
func sweep(scratch string) error {
	_, _ = io.Copy(io.Discard, os.Stdin)
	return Eventually(time.Minute, func() error {
		if err := removeCgroups(filepath.Base(scratch)); err != nil {
			return err
		}
		return os.RemoveAll(scratch)
	})
}

// Eventually retries check until it succeeds or the time is up, and returns its last result.
func Eventually(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		late := time.Now().After(deadline)
		if err := check(); err == nil || late {
			return err
		}
		time.Sleep(pause)
	}
}
