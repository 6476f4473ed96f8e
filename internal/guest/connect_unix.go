//go:build unix

package guest

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/sbx-run/sbx/internal/wire"
)

func connect(transport string) (*wire.Conn, error) {
	if err := keepDescriptors(); err != nil {
		return nil, err
	}
	// Caught, not ignored: the command would inherit that.
	go signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGPIPE)
	switch transport {
	case wire.OverStdio:
		return wire.Guest(stdio{}), nil
	case wire.OverFiles:
		lendSockets()
		if err := syscall.SetNonblock(wire.FileWire, true); err != nil {
			return nil, err
		}
		return wire.Guest(os.NewFile(wire.FileWire, "wire")), nil
	}
	return nil, fmt.Errorf("unknown transport %q", transport)
}

// keepDescriptors keeps every inherited descriptor from the command: sbx's
// own, and any that its caller leaked. An open directory leads out of a sandbox.
func keepDescriptors() error {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// stdio is the OverStdio transport.
type stdio struct{}

func (stdio) Read(p []byte) (int, error)  { return os.Stdin.Read(p) }
func (stdio) Write(p []byte) (int, error) { return os.Stdout.Write(p) }
func (stdio) Close() error                { return nil }
