package sandbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sbx-run/sbx/runtime"
)

// What Exec uses unless it is told otherwise.
const (
	DefaultExecTimeout = 120 * time.Second
	DefaultOutputLimit = 100 << 10
)

// Script is a shell line to execute with its output captured.
type Script struct {
	// Line is for /bin/sh, or for PowerShell 7 on native Windows.
	Line string
	// OutputLimit is how many bytes to keep of both streams together.
	OutputLimit int
	// Command holds the other settings. Its Args must be empty, and its Stdout
	// and Stderr, if set, get a full copy.
	Command
}

// Captured is a Result with the command's output.
type Captured struct {
	Result
	// Stdout and Stderr need not be valid UTF-8.
	Stdout, Stderr string
	// Truncated says that the middle of a stream was cut. A line marks the place.
	Truncated bool
}

// Exec runs a shell line and captures its output, in constant memory. If
// neither the script nor the policy has a timeout it is DefaultExecTimeout.
// Errors are as for [Sandbox.Run].
func (s *Sandbox) Exec(ctx context.Context, script Script) (Captured, error) {
	if len(script.Args) > 0 || script.OutputLimit < 0 {
		return Captured{}, errors.New("a Script takes a Line, no Args, and no negative OutputLimit")
	}
	output := newCapture(cmp.Or(script.OutputLimit, DefaultOutputLimit))
	cmd := script.Command
	cmd.Observer.Output = func(stream Stream, data []byte) {
		output.add(stream, data)
		if script.Observer.Output != nil {
			script.Observer.Output(stream, data)
		}
	}
	result, err := s.run(ctx, cmd, func(view runtime.View) ([]string, error) {
		if view.Mounts {
			return posixShell(script.Line), nil
		}
		return nativeShell(script.Line)
	}, DefaultExecTimeout)
	captured := Captured{Result: result}
	captured.Stdout, captured.Stderr, captured.Truncated = output.text()
	return captured, err
}

func posixShell(line string) []string { return []string{"/bin/sh", "-c", "--", line} }
