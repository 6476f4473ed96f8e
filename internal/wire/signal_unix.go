//go:build unix

package wire

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// SignalOf names one of this system's signals.
func SignalOf(sig os.Signal) Signal {
	number, _ := sig.(syscall.Signal)
	return Signal(unix.SignalName(number))
}
