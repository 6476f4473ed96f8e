//go:build unix

package network

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

func hasWaiting(l *net.TCPListener) (waiting bool) {
	if raw, err := l.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			ready, err := 0, error(unix.EINTR)
			for errors.Is(err, unix.EINTR) {
				ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			}
			waiting = ready > 0
		})
	}
	return waiting
}
