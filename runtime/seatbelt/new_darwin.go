package seatbelt

import (
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/runtime"
)

// New returns the native engine on macOS.
func New() runtime.Engine {
	return engine{
		launcher: "/usr/bin/sandbox-exec",
		version:  func() (string, error) { return unix.Sysctl("kern.osversion") },
	}
}
