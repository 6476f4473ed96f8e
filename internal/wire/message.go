package wire

import (
	"github.com/sbx-run/sbx/network"
)

// GuestMode is the first argument that makes the executable run as the guest.
// The second names its transport.
const GuestMode = "__sbx-guest"

// The guest's transports.
const (
	// OverStdio speaks on standard input and output, as in a container.
	OverStdio = "stdio"
	// OverFiles speaks on the descriptors below, as in a native sandbox.
	OverFiles = "files"
	// OverHandles is OverFiles on Windows. It is a format for the inherited
	// handles of the wire and the three standard streams, with 0 for none.
	OverHandles = "handles:%d,%d,%d,%d"
)

// The descriptors of OverFiles. The engine's launcher (bwrap, sandbox-exec)
// keeps 0 to 2 for its own messages.
const (
	FileWire    = 3 + iota // a stream socket for this protocol
	FileStdin              // FileStdin+n is the command's descriptor n, where that is Passed
	FileStdout             //
	FileStderr             //
	FileLock               // the journal's lock, which the guest holds until its descendants are dead
	FileSockets            // Linux: a socket on which the guest hands out sockets of its network namespace
)

// Message is one control message. It says one thing.
type Message struct {
	// From the host side.
	Start  *Start
	Signal Signal // for the command's process group; Kill ends every process
	Resize *Size

	// From the guest.
	Ready   bool           // its first message
	Started bool           // the boundary is checked and the command runs
	Group   int            // with Started: its process group, where the host has the same numbers
	Stopped bool           // the command was suspended on its terminal
	Event   *network.Event // from a gate that runs on that side
	Exit    *Exit          // nothing of the command runs any more

	// Gate tells a proxy container what to serve, as JSON.
	Gate []byte
}

// Route says what one of the command's standard descriptors is.
type Route uint8

// The routes.
const (
	Streamed   Route = iota // a pipe whose bytes travel on the Channel of that number
	Passed                  // the caller's own file or pipe
	OnTerminal              // the private terminal, whose bytes travel on the Terminal channel
	WithStdout              // standard error only: the same pipe as standard output, so their order holds
)

// Size is a terminal's size in characters.
type Size struct{ Rows, Cols uint16 }

// Start tells the guest what to run.
type Start struct {
	Argv, Env []string
	Dir       string
	Stdio     [3]Route
	Size      Size
	// RawOutput turns off the private terminal's newline translation, where
	// the caller's terminal still does its own.
	RawOutput bool

	// Mounts are checked before the command starts.
	Mounts []Mount
	// Sealed is a directory that must be impossible to enter.
	Sealed string
	// Sockets are the host's Unix sockets that the command may reach.
	Sockets []string
	// LateMounts says that the host may yet mount something in a read-only
	// directory, which would arrive writable.
	LateMounts bool
	// Limited says that a cgroup limits the sandbox.
	Limited bool

	// Gate makes the guest run the DNS stub itself, for a container.
	Gate *LocalGate
	// Trial is attempted in place of a command.
	Trial []Attempt
}

// Mount is what the guest must find at a path.
type Mount struct {
	Path string
	// Device and Inode identify the file. Zero skips that check.
	Device, Inode uint64
	ReadOnly      bool
	Guard         Guard
	// Witness, if set, tells a directory from its namesake on another machine.
	Witness *Witness
}

// Witness is a name in a directory or, if that is empty, when it last changed.
type Witness struct {
	Name     string
	Modified int64 // in Unix seconds
}

// Guard says which changes by the host to a mount's path stop the run.
type Guard uint8

// The guards.
const (
	Unguarded     Guard = iota
	GuardContents       // another file in its place would be readable
	GuardName           // even its removal would let the command write there
)

// LocalGate is the guest's share of a container's network.
type LocalGate struct {
	// Config is a network.Config as JSON, with rules only.
	Config []byte
	// Via is the address of the gate in the proxy container. Without one the
	// guest also answers on ProxyAddress, where it can only deny.
	Via string
}

// Addresses inside a Linux sandbox.
const (
	ProxyAddress = "127.0.0.1:8877"
	DNSAddress   = "127.0.0.53:53"
)

// Attempt is one step of the self-test.
type Attempt struct {
	Action Action
	Target string
}

// Action is what an Attempt does to its target.
type Action string

// The actions.
const (
	Read    Action = "read"
	Write   Action = "write"
	Connect Action = "connect"
)

// Exit is how the command ended.
type Exit struct {
	// Code is the exit status, 128+n for signal n, or 126 or 127 as in a shell.
	Code int
	// Problem says why the command could not be executed, with Code 126 or 127.
	Problem string
	// Failure says why the guest refused or stopped the run, and Hint what to do.
	Failure, Hint string
	// Limit names the limit that was reached, if the guest can see its cgroup.
	Limit string
	// Attempts holds, for each step of a Trial, its error or "".
	Attempts []string
}
