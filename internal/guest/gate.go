package guest

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"

	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/network"
)

// openGate runs the DNS stub and its listeners in a container, where the host
// side cannot hold sockets of the sandbox's network namespace.
func (g *guest) openGate() (closeGate func(), err error) {
	local := g.start.Gate
	if local == nil {
		return func() {}, nil
	}
	var config network.Config
	if err := json.Unmarshal(local.Config, &config); err != nil {
		return nil, fmt.Errorf("read the network rules: %w", err)
	}
	gate, err := network.NewGate(config, network.Options{
		Via:    local.Via,
		Record: func(e network.Event) { _ = g.host.Send(wire.Message{Event: &e}) },
	})
	if err != nil {
		return nil, err
	}
	listen := func(addr netip.AddrPort) (net.Listener, error) {
		return net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(addr))
	}
	queries, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(wire.DNSAddress)))
	if err == nil {
		go func() { _ = gate.ServeDNS(queries, listen) }()
	} else if local.Via != "" { // Some runtimes keep port 53, and with no rules no name resolves anyway.
		return nil, fmt.Errorf("start the DNS stub: %w", err)
	}
	if local.Via == "" {
		proxy, err := listen(netip.MustParseAddrPort(wire.ProxyAddress))
		if err != nil {
			return nil, fmt.Errorf("start the gate: %w", err)
		}
		go func() { _ = gate.Serve(proxy) }()
	}
	return func() {
		gate.Drain(wire.DrainLimit)
		_ = gate.Close()
	}, nil
}
