//go:build unix

package cli

import (
	"os"
	"os/signal"
	"syscall"
)

func forwardedSignals() []os.Signal {
	// A closed output is the command's to notice.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH}
}
