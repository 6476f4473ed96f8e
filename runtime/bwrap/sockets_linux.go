package bwrap

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/runtime"
)

// borrower gets unbound sockets of the sandbox's network namespace from the
// guest. This process owns the user namespace around it, so it may bind them to
// any port, and the gate then accepts with no relay in between.
type borrower struct {
	mu    sync.Mutex
	guest *net.UnixConn
}

func (b *borrower) borrow(kind byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, err := b.guest.Write([]byte{kind}); err != nil {
		return 0, &runtime.GuestLostError{Err: err}
	}
	control := make([]byte, unix.CmsgSpace(4))
	n, size, _, _, err := b.guest.ReadMsgUnix(make([]byte, 1), control)
	if err != nil || n <= 0 {
		return 0, &runtime.GuestLostError{Err: errors.Join(err, io.ErrUnexpectedEOF)}
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, errors.New("the guest has no socket to spare")
}

// bound returns a socket bound to addr, listening if it is a stream.
func (b *borrower) bound(kind byte, addr netip.AddrPort) (*os.File, error) {
	fd, err := b.borrow(kind)
	if err != nil {
		return nil, err
	}
	stream := kind == unix.SOCK_STREAM
	if stream {
		// Loopback has no congestion, and a default such as BBR would pace it with timers.
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())})
	}
	if err == nil && stream {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("listen on %s in the sandbox: %w", addr, err)
	}
	return os.NewFile(uintptr(fd), addr.String()), nil
}

func (b *borrower) listen(addr netip.AddrPort) (net.Listener, error) {
	socket, err := b.bound(unix.SOCK_STREAM, addr)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return net.FileListener(socket)
}

func (b *borrower) listenPacket(addr netip.AddrPort) (net.PacketConn, error) {
	socket, err := b.bound(unix.SOCK_DGRAM, addr)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return net.FilePacketConn(socket)
}
