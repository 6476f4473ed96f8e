package sandbox

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sbx-run/sbx/internal/workspace"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/runtime"
)

// Command is one command to run.
type Command struct {
	// Args is the program and its arguments. No shell sees them.
	Args []string
	// Dir is where it starts: a directory in the workspace, absolute or relative
	// to it. The default is the workspace.
	Dir string
	// A nil stream is empty, or discarded. If one is a terminal, the command
	// gets a private terminal that is joined to it.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Timeout can shorten the policy's, never lengthen it.
	Timeout time.Duration
	// Signals are passed to the command. SIGTERM and SIGHUP are followed by a
	// kill after five seconds, and SIGWINCH passes on the terminal's size.
	Signals <-chan os.Signal
	// Collect names variables, each of which gets the path of a private empty
	// file. What the command leaves in them comes back in Result.Collected.
	Collect  []string
	Observer Observer
}

// Observer follows a command as it runs. Any field may be nil. Calls never
// overlap, and the command waits for them.
type Observer struct {
	// Output gets each piece of output, which is valid only during the call.
	Output func(stream Stream, data []byte)
	// Network gets each connection or request, when it is denied or has ended.
	Network func(network.Event)
	// Done comes last, with the totals.
	Done func(Result)
}

// Stream is one of a command's two outputs.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// ExitTimeout is the ExitCode of a command that ran out of time.
const ExitTimeout = 124

// Result is how a command ended.
type Result struct {
	// ExitCode is the command's own, 128+n for signal n, ExitTimeout, or 126 or
	// 127 as in a shell.
	ExitCode int
	TimedOut bool
	// Problem says why the command could not be executed, with 126 and 127.
	Problem string
	// Limit is "memory" or "pids" if the command's processes reached that limit.
	Limit string
	// Hint names a limit of the engine that may be why the command failed.
	Hint     string
	Duration time.Duration

	// Engine ran it, under the policy with this Digest.
	Engine, Digest string
	// Registries holds the addresses behind each preset that asked its tool.
	Registries map[string][]string
	// Network sums up its connections.
	Network *network.Tally
	// OutputBytes counts its output, if that was observed or captured.
	OutputBytes int64
	SetAside    []SetAside
	Withheld    Withheld
	Collected   map[string][]byte
}

// Withheld is what the default boundary kept from a command that it may have wanted.
type Withheld = runtime.Withheld

// SetAside is a file that the command made under a protected name, and that
// was renamed afterwards so that no host tool acts on it.
type SetAside workspace.SetAside

func (a SetAside) String() string {
	line := fmt.Sprintf("set aside %s (%s) as %s", a.Path, a.Why, a.MovedTo)
	if a.Flag != "" {
		line += "; allow it with " + a.Flag
	}
	return line
}
