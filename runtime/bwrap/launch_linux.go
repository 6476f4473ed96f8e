package bwrap

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/runtime"
)

// sandbox is a running bubblewrap, with the guest as its child.
type sandbox struct {
	guest   *wire.Conn
	sockets *borrower
	// pid returns the guest's process id, or 0 if bubblewrap failed before it had one.
	pid func() int

	bwrap  *exec.Cmd
	info   *os.File
	output bytes.Buffer
}

func launch(program string, job *runtime.Job, start wire.Start) (*sandbox, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	wireEnd, guestWire, wireErr := runtime.SocketPair()
	socketsEnd, guestSockets, socketsErr := runtime.SocketPair()
	info, bwrapInfo, infoErr := os.Pipe()
	defer guestWire.Close()
	defer guestSockets.Close()
	defer bwrapInfo.Close()

	s := &sandbox{sockets: &borrower{guest: socketsEnd}, info: info}
	s.bwrap = exec.Command(program, arguments(job.Plan, executable, os.Geteuid() == 0)...)
	s.bwrap.Env = []string{"GOMAXPROCS=2"}
	s.bwrap.Dir, s.bwrap.Stderr = "/", &s.output
	// bubblewrap holds both ends of its info pipe. With no reader, as when sbx is
	// killed, it would die of SIGPIPE before it wakes its child, which then waits forever.
	s.bwrap.ExtraFiles = slices.Concat([]*os.File{guestWire}, job.PassedFiles(start), []*os.File{job.Journal.Lock(), guestSockets, bwrapInfo, info})
	// Away from the caller's terminal, so that Ctrl-C arrives once: through sbx.
	s.bwrap.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err = errors.Join(wireErr, socketsErr, infoErr); err == nil {
		err = s.bwrap.Start()
	}
	if err != nil {
		if wireErr == nil {
			_ = wireEnd.Close()
		}
		if socketsErr == nil {
			_ = socketsEnd.Close()
		}
		_ = info.Close()
		return nil, err
	}
	s.guest = wire.Host(wireEnd)
	// The first message carries the types' descriptions, which take a while to make.
	_ = s.guest.Send(wire.Message{})
	s.pid = sync.OnceValue(func() int {
		var reported struct {
			PID int `json:"child-pid"`
		}
		_ = json.NewDecoder(info).Decode(&reported)
		return reported.PID
	})
	return s, nil
}

// release lets a guest that has confirmed the command's end go, without
// waiting while the kernel takes its namespaces apart. That work starts a moment
// later, so that it does not compete with the end of this run.
func (s *sandbox) release() {
	time.AfterFunc(3*time.Millisecond, func() {
		s.hangUp()
		_ = s.info.Close()
		_ = s.bwrap.Wait()
	})
}

// kill ends the sandbox, and returns bubblewrap's output once the kernel has
// ended every process in it.
func (s *sandbox) kill() string {
	// bubblewrap exits as soon as it has reaped the guest. While it lives, the
	// id is still the guest's.
	var exited unix.Siginfo
	pid := s.pid()
	if unix.Waitid(unix.P_PID, s.bwrap.Process.Pid, &exited, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil && exited.Signo == 0 && pid > 0 {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	s.hangUp()
	_ = s.info.Close()
	_ = s.bwrap.Wait()
	return s.output.String()
}

// hangUp leaves the info pipe to kill, which must end a child that is not the guest yet.
func (s *sandbox) hangUp() {
	_ = s.guest.Close()
	_ = s.sockets.guest.Close()
}
