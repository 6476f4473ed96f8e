//go:build unix

package guest

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/terminal"
	"github.com/sbx-run/sbx/internal/wire"
)

// command is the running command, which leads a process group of its own.
type command struct {
	pid      int
	terminal *os.File // the master side; nil without one
}

func startCommand(host *wire.Conn, start *wire.Start) (*command, error) {
	cmd, err := LookUp(start)
	if err != nil {
		return nil, err
	}
	c := &command{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var files [3]*os.File
	var slave *os.File
	for fd, route := range start.Stdio {
		switch route {
		case wire.Passed:
			files[fd] = os.NewFile(uintptr(wire.FileStdin+fd), "stdio")
		case wire.Streamed:
			files[fd], err = streamed(host, wire.Channel(fd))
		case wire.WithStdout:
			files[fd] = files[1]
		case wire.OnTerminal:
			if slave == nil {
				slave, err = c.openTerminal(host, start)
				cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, int(slave.Fd())
			}
			files[fd] = slave
		}
		if err != nil {
			return nil, fmt.Errorf("open the command's standard streams: %w", err)
		}
		// Once the command has them, only it may keep them open.
		defer files[fd].Close()
	}
	// The guest reaps for itself, and os/exec would fork once more to probe for pidfds.
	attr := &syscall.ProcAttr{Env: cmd.Environ(), Files: []uintptr{files[0].Fd(), files[1].Fd(), files[2].Fd()}, Sys: cmd.SysProcAttr}
	return c, confined(start, func() (err error) {
		if c.pid, err = syscall.ForkExec(cmd.Path, cmd.Args, attr); err != nil {
			return cannotExecute(start.Argv[0], err)
		}
		return nil
	})
}

// openTerminal makes a private terminal, with the guest as its session's
// leader. The kernel does not let Ctrl-Z stop a group whose parent is in
// another session.
func (c *command) openTerminal(host *wire.Conn, start *wire.Start) (slave *os.File, err error) {
	if c.terminal, slave, err = pty.Open(); err != nil {
		return nil, err
	}
	_, _ = unix.Setsid() // fails if the engine has done it
	c.resize(start.Size)
	stream := host.Channel(wire.Terminal)
	go func() { _ = wire.Copy(c.terminal, stream) }()
	go func() {
		_ = wire.Copy(stream, gathering{c.terminal, int32(c.terminal.Fd())})
		_ = stream.CloseWrite()
	}()
	return slave, errors.Join(
		unix.IoctlSetInt(int(slave.Fd()), unix.TIOCSCTTY, 0),
		terminal.TranslateOutput(slave, !start.RawOutput),
	)
}

// gathering reads all that a terminal has ready. One read gives at most 4 KiB,
// and each would otherwise wake the host side.
type gathering struct {
	terminal *os.File
	fd       int32
}

func (g gathering) Read(p []byte) (n int, err error) {
	for ready := []unix.PollFd{{Fd: g.fd, Events: unix.POLLIN}}; ; {
		var more int
		more, err = g.terminal.Read(p[n:])
		if n += more; err != nil || n == len(p) {
			return n, err
		}
		if _, err := unix.Poll(ready, 0); err != nil || ready[0].Revents&unix.POLLIN == 0 {
			return n, nil
		}
	}
}

func (c *command) resize(size wire.Size) {
	if c.terminal != nil {
		_ = pty.Setsize(c.terminal, &pty.Winsize{Rows: size.Rows, Cols: size.Cols})
	}
}

// group is 0 in a PID namespace, whose numbers mean something else outside.
func (c *command) group() int {
	if everyone(c.pid) != -c.pid {
		return 0
	}
	return c.pid
}

func (c *command) signal(name wire.Signal) {
	if name == wire.Kill {
		_ = unix.Kill(everyone(c.pid), unix.SIGKILL)
	} else if number := unix.SignalNum(string(name)); number != 0 {
		_ = unix.Kill(-c.pid, number)
	}
}

// wait reaps whatever ends until the command does, then kills and reaps the
// rest. It returns the command's status.
func (c *command) wait(stopped func()) (code int) {
	for ended := false; ; {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return code
		case pid != c.pid || ended:
		case status.Stopped():
			stopped()
		default:
			if ended, code = true, status.ExitStatus(); status.Signaled() {
				code = 128 + int(status.Signal())
			}
			c.signal(wire.Kill)
		}
	}
}
