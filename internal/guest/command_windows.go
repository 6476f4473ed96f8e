package guest

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/sbx-run/sbx/internal/winproc"
	"github.com/sbx-run/sbx/internal/wire"
)

// passed holds the caller's own standard streams, where they are wire.Passed.
var passed [3]windows.Handle

func connect(transport string) (*wire.Conn, error) {
	var pipe uintptr
	if _, err := fmt.Sscanf(transport, wire.OverHandles, &pipe, &passed[0], &passed[1], &passed[2]); err != nil {
		return nil, fmt.Errorf("unknown transport %q", transport)
	}
	// The command shares this console, and its events are meant for the command.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	return wire.Guest(os.NewFile(pipe, "wire")), nil
}

// command is the running command, in a job of its own within the sandbox's.
type command struct{ tree *winproc.Tree }

func startCommand(host *wire.Conn, start *wire.Start) (*command, error) {
	found, err := LookUp(start)
	if err != nil {
		return nil, err
	}
	var files [3]*os.File
	for fd, route := range start.Stdio {
		switch route {
		case wire.Passed:
			// Not as an os.File, whose making waits while another process reads the pipe.
			defer windows.CloseHandle(passed[fd]) //nolint:errcheck // the command has its own
		case wire.WithStdout:
			files[fd] = files[1]
		default:
			if files[fd], err = streamed(host, wire.Channel(fd)); err != nil {
				return nil, fmt.Errorf("open the command's standard streams: %w", err)
			}
		}
		// Once the command has them, only it may keep them open.
		defer files[fd].Close()
	}
	handles, release, err := winproc.Inheritable(files[:]...)
	if err != nil {
		return nil, err
	}
	defer release()
	c := &command{}
	spec := winproc.Spec{Dir: start.Dir, Env: start.Env, Stdio: [3]windows.Handle(handles)}
	for fd, handle := range passed {
		spec.Stdio[fd] = cmp.Or(handle, spec.Stdio[fd])
	}
	path, err := filepath.Abs(found.Path)
	if err == nil {
		spec.Program, err = winproc.Command(path, start.Argv)
	}
	if err == nil {
		c.tree, err = winproc.Start(spec)
	}
	if err != nil {
		return nil, cannotExecute(start.Argv[0], err)
	}
	return c, nil
}

func (*command) resize(wire.Size) {}

func (*command) group() int { return 0 }

// signal has only the console's two events to ask with.
func (c *command) signal(name wire.Signal) {
	event := uint32(windows.CTRL_BREAK_EVENT)
	if name == wire.Interrupt {
		event = windows.CTRL_C_EVENT
	}
	if name == wire.Kill || name.Ends() && windows.GenerateConsoleCtrlEvent(event, 0) != nil {
		_ = c.tree.Kill()
	}
}

// wait returns the command's status once the rest is dead too. If that fails,
// the host side kills the outer job.
func (c *command) wait(func()) int {
	status, err := c.tree.Wait()
	_ = c.tree.Kill()
	if err != nil {
		return 1
	}
	return status
}
