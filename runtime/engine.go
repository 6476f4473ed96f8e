// Package runtime joins a policy to an engine. Resolve turns a policy and one
// workspace into a Plan, once for all engines; an Engine builds a sandbox from
// it and starts the guest there; Job.Supervise drives that guest.
package runtime

import (
	"context"
	"io"
	"io/fs"
	"os"

	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
)

// Engine runs commands inside one kind of boundary. It is safe for concurrent
// use, and making one does no work.
type Engine interface {
	// Name is "native", "docker" or "podman".
	Name() string
	// Prepare says how the engine will show the host to a command under this
	// policy, or why it cannot enforce the policy here. It comes before each
	// Run, so it must be quick.
	Prepare(ctx context.Context, policy profiles.Policy) (View, error)
	// Run builds the sandbox and supervises the job in it. Whatever it returns,
	// nothing of the command executes any more, and everything else that it made
	// is gone, kept for the next Run, or recorded in a journal.
	Run(ctx context.Context, job *Job) (Outcome, error)
	// Capabilities lists what the engine can and cannot enforce on this host.
	Capabilities(ctx context.Context, policy profiles.Policy) ([]Capability, error)
	// Close lets go of what the engine kept between runs.
	Close() error
}

// View is what the planner must know of an engine.
type View struct {
	// PipesOnly says that a file on a standard stream must not be handed to the
	// command, which could reopen it for more than it was given for.
	PipesOnly bool
	// Mounts says that the sandbox has a Linux mount namespace, which
	// Plan.Mounts fills. Otherwise the command sees the host's own paths.
	Mounts bool
	// System lists the directories that every command may read, and Private
	// those that no profile shows. With Mounts, Linux's are implied.
	System, Private []string
	// Image says that system directories and toolchains come from an image.
	Image bool
	// ImageFiles gives the image's /etc, for the apt and apk presets.
	ImageFiles func(context.Context) (fs.FS, error)
	// PinInPlace is for a daemon whose shared folders ignore file modes. See pins.
	PinInPlace bool
	// User is who the command runs as, where that is not the caller.
	User *User
	// SelfTest asks for the self-test before the first command. It names the
	// system's version, so that an upgrade is tested again.
	SelfTest string
	// Survivors says that a descendant may outlive the command, and hold its output open.
	Survivors bool
}

// User is a user and group number inside the sandbox.
type User struct{ UID, GID int }

// Capability is one protection or feature, and why it is missing if it is.
type Capability struct {
	Name string
	// Missing is empty when the engine has it.
	Missing string
}

// The capabilities that every engine reports on.
const (
	CapFiles       = "file-rules"
	CapNetwork     = "network-rules"
	CapDirect      = "direct-connections"
	CapUnixSockets = "new-host-sockets-blocked"
	CapTreeKill    = "process-tree-kill"
	CapSyscalls    = "syscall-filter"
	CapTerminal    = "terminal"
	CapMemory      = "memory-limit"
	CapPIDs        = "pids-limit"
	CapCPUs        = "cpus-limit"
	CapPorts       = "port-forwarding"
	CapImages      = "images"
)

// UnavailableError says that an engine could not start here. The command has
// not run and its input is unread, so another engine may be tried.
type UnavailableError struct{ Err error }

func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }

// Job is one command with all that an engine needs to run it.
type Job struct {
	Plan *Plan
	Argv []string
	// Trial, if set, is attempted in place of Argv.
	Trial []wire.Attempt

	// A nil stream is empty, or discarded.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Signals are passed to the command.
	Signals <-chan os.Signal

	// Journal records what the janitor must undo.
	Journal *state.Run
	// Notices takes progress that a person should see, such as an image pull.
	Notices io.Writer
	// Record takes the gate's events, from any goroutine.
	Record func(network.Event)
	// Step names a finished step, for --debug.
	Step func(format string, args ...any)
	// OnStart, if set, is called once the command runs.
	OnStart func()
	// Last says that no further job follows, so nothing is worth keeping.
	Last bool
}

// Outcome is how a command that was given the chance to run ended.
type Outcome struct {
	// Code is the exit status, 128+n for signal n, or 126 or 127 as in a shell.
	Code     int
	TimedOut bool
	// Problem says why the command could not be executed.
	Problem string
	// Limit is "memory" or "pids" if the sandbox reached that limit.
	Limit string
	// Attempts holds, for each step of a Trial, its error or "".
	Attempts []string
	// Unconfirmed says that the guest did not answer a kill, so the engine must
	// make sure itself that the sandbox is dead.
	Unconfirmed bool
	// Group is the command's process group, where the host has the same numbers.
	Group int
	// Hint is what the engine knows of a failure that its boundary may have caused.
	Hint string
}
