package container

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/sbx-run/sbx/internal/guest"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/network"
)

// ProxyMode is the argument that makes the executable run as a proxy container's first process.
const ProxyMode = "__sbx-proxy"

// order is what a proxy container is to serve, until it gets wire.Kill. It
// answers with Started once it listens, then Events, then Exit.
type order struct {
	Listen netip.AddrPort
	Rules  network.Config

	// Command, if set, is the user's own proxy, in place of a gate.
	Command, Env []string
	Dir          string

	// DropDatagrams asks only for a firewall in this network namespace.
	DropDatagrams bool
}

// ProxyMain serves orders until the host side goes, and returns the exit status.
func ProxyMain() int {
	host := wire.Guest(struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout})
	stop := func() {}
	for {
		m, err := host.Receive()
		switch {
		case err != nil:
			return 0
		case m.Gate != nil:
			if stop, err = serveOrder(host, m.Gate); err != nil {
				stop = func() {}
				_ = host.Send(wire.Message{Exit: &wire.Exit{Failure: "could not start: " + err.Error()}})
			}
		case m.Signal == wire.Kill:
			stop()
			_ = host.Send(wire.Message{Exit: &wire.Exit{}})
		}
	}
}

func serveOrder(host *wire.Conn, encoded []byte) (stop func(), err error) {
	var o order
	if err := json.Unmarshal(encoded, &o); err != nil {
		return nil, err
	}
	if o.Command != nil {
		return serveCommand(host, o)
	}
	if o.DropDatagrams {
		if err := dropDatagrams(); err != nil {
			return nil, err
		}
		return func() {}, host.Send(wire.Message{Started: true})
	}
	link := hostLink{host, o.Rules.Forbidden}
	gate, err := network.NewGate(o.Rules, network.Options{
		Resolver: link, Dialer: link, Forbidden: link.currentHostAddrs,
		Record: func(e network.Event) { _ = host.Send(wire.Message{Event: &e}) },
	})
	if err != nil {
		return nil, err
	}
	l, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(o.Listen))
	if err != nil {
		return nil, err
	}
	go func() { _ = gate.Serve(l) }()
	return func() {
		gate.Drain(wire.DrainLimit)
		_, _ = gate.Close(), l.Close()
	}, host.Send(wire.Message{Started: true})
}

// serveCommand runs the user's proxy. It ends with the container, and a set-up
// line and the command share it.
func serveCommand(host *wire.Conn, o order) (stop func(), err error) {
	stop = func() {}
	if conn, err := net.DialTCP("tcp4", nil, net.TCPAddrFromAddrPort(o.Listen)); err == nil {
		return stop, cmp.Or(conn.Close(), host.Send(wire.Message{Started: true}))
	}
	queries, err := net.ListenPacket("udp4", wire.DNSAddress)
	if err != nil {
		return nil, err
	}
	go answerLookups(queries, hostLink{host: host})
	cmd, err := guest.LookUp(&wire.Start{Argv: o.Command, Env: o.Env, Dir: o.Dir})
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		_ = host.Send(wire.Message{Exit: &wire.Exit{Failure: fmt.Sprintf("exited (%s), so the sandbox was stopped", cmd.ProcessState)}})
	}()
	go func() {
		awaitListener(o.Listen)
		_ = host.Send(wire.Message{Started: true})
	}()
	return stop, nil
}

// awaitListener returns once the address leads to the user's proxy, which may
// listen only on loopback, as it can on native.
func awaitListener(address netip.AddrPort) {
	own := net.TCPAddrFromAddrPort(address)
	dialLoopback := func() (net.Conn, error) { return wire.DialLoopback(address.Port()) }
	for ; ; time.Sleep(10 * time.Millisecond) {
		conn, err := dialLoopback()
		if err != nil {
			continue
		}
		_ = conn.Close()
		// This fails if the proxy has every address.
		if l, err := net.ListenTCP("tcp4", own); err == nil {
			go func() { _ = network.Forward(l, dialLoopback) }()
		}
		return
	}
}
