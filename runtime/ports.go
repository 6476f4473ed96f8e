package runtime

import (
	"fmt"
	"net"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/network"
)

// ForwardPorts carries --publish and --host-port over the wire, for an engine
// whose sandbox has a loopback of its own. Call it before Supervise, and stop
// afterwards.
func (j *Job) ForwardPorts(guest *wire.Conn) (stop func(), err error) {
	var published []net.Listener
	stop = func() {
		for _, l := range published {
			_ = l.Close()
		}
	}
	for _, port := range j.Plan.Policy.HostPorts {
		if err := ForwardToHost(guest, port); err != nil {
			return nil, fmt.Errorf("--host-port %d: %w", port, err)
		}
	}
	for _, port := range j.Plan.Policy.Publish {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
		if err != nil {
			stop()
			return nil, hint.Errorf("free that port on the host, or publish another", "--publish %d: %w", port, err)
		}
		published = append(published, l)
		go func() { _ = network.Forward(l, func() (net.Conn, error) { return guest.Dial(port) }) }()
	}
	return stop, nil
}

// ForwardToHost leads a port of the sandbox's loopback to the same port of the
// host's, for as long as the guest lives.
func ForwardToHost(guest *wire.Conn, port uint16) error {
	return ForwardFromGuest(guest, port, func() (net.Conn, error) { return wire.DialLoopback(port) })
}

// ForwardFromGuest leads a port of the sandbox's loopback to dial.
func ForwardFromGuest(guest *wire.Conn, port uint16, dial func() (net.Conn, error)) error {
	l, err := guest.Listen(port)
	if err != nil {
		select {
		case <-guest.Done():
			return &GuestLostError{Err: err}
		default:
			return err
		}
	}
	go func() { _ = network.Forward(l, dial) }()
	return nil
}
