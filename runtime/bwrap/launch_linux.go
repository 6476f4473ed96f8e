package bwrap

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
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
	output bytes.Buffer
	awake  atomic.Bool // the guest has answered
	ended  chan struct{}
}

func launch(program string, job *runtime.Job, start wire.Start) (*sandbox, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	wireEnd, guestWire, wireErr := runtime.SocketPair()
	socketsEnd, guestSockets, socketsErr := runtime.SocketPair()
	status, bwrapStatus, statusErr := os.Pipe()
	defer guestWire.Close()
	defer guestSockets.Close()
	defer bwrapStatus.Close()

	s := &sandbox{sockets: &borrower{guest: socketsEnd}, ended: make(chan struct{})}
	s.bwrap = exec.Command(program, arguments(job.Plan, executable, os.Geteuid() == 0)...)
	s.bwrap.Env = []string{"GOMAXPROCS=2"}
	s.bwrap.Dir, s.bwrap.Stderr = "/", &s.output
	// bubblewrap holds both ends of its status pipe. With no reader, as when sbx is
	// killed, it would die of SIGPIPE before it wakes its child, which then waits forever.
	s.bwrap.ExtraFiles = slices.Concat([]*os.File{guestWire}, job.PassedFiles(start), []*os.File{job.Journal.Lock(), guestSockets, bwrapStatus, status})
	// Away from the caller's terminal, so that Ctrl-C arrives once: through sbx.
	s.bwrap.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err = errors.Join(wireErr, socketsErr, statusErr); err == nil {
		err = s.bwrap.Start()
	}
	if err != nil {
		if wireErr == nil {
			_ = wireEnd.Close()
		}
		if socketsErr == nil {
			_ = socketsEnd.Close()
		}
		_ = status.Close()
		return nil, err
	}
	s.guest = wire.Host(wireEnd)
	// The first message carries the types' descriptions, which take a while to make.
	_ = s.guest.Send(wire.Message{})
	named := make(chan int, 1)
	s.pid = sync.OnceValue(func() int { return <-named })
	go s.watch(status, named)
	return s, nil
}

// watch reads bubblewrap's status pipe, which ends when bubblewrap does.
func (s *sandbox) watch(status *os.File, named chan<- int) {
	defer close(s.ended)
	var reported struct {
		PID int `json:"child-pid"`
	}
	_ = json.NewDecoder(status).Decode(&reported)
	named <- reported.PID
	_, _ = io.Copy(io.Discard, status)
	_ = status.Close()
	if !s.awake.Load() {
		// A child that bubblewrap did not live to wake would wait forever.
		// Until bubblewrap is reaped, the group's id is still theirs.
		_ = unix.Kill(-s.bwrap.Process.Pid, unix.SIGKILL)
	}
	_ = s.bwrap.Wait()
}

// release lets a guest that has confirmed the command's end go, without
// waiting while the kernel takes its namespaces apart. That work starts a moment
// later, so that it does not compete with the end of this run.
func (s *sandbox) release() { time.AfterFunc(3*time.Millisecond, s.hangUp) }

// kill ends the sandbox, and returns bubblewrap's output once the kernel has
// ended every process in it.
func (s *sandbox) kill() string {
	pid := s.pid()
	select {
	case <-s.ended:
	default:
		// bubblewrap exits as soon as it has reaped the guest, so the id is still the guest's.
		if pid > 0 {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
	s.hangUp()
	<-s.ended
	return s.output.String()
}

func (s *sandbox) hangUp() {
	_ = s.guest.Close()
	_ = s.sockets.guest.Close()
}
