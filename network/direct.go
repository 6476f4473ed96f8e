package network

import (
	"container/list"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"
)

const (
	maxListeners    = 3072
	maxPortsPerName = 256

	// Made-up addresses lie in 127.128.0.0/9, away from those that programs pick.
	aliasBase  = 127<<24 | 128<<16
	aliasCount = 1<<23 - 2
)

// A ListenFunc listens on a TCP address inside the sandbox's network namespace.
type ListenFunc func(netip.AddrPort) (net.Listener, error)

// A site is a name's made-up address, and the listeners on it.
type site struct {
	name      string
	addr      netip.Addr
	listeners map[uint16]net.Listener
	use       *list.Element
}

// sites holds the names that were looked up last. Only its stub's goroutine uses it.
type sites struct {
	gate      *Gate
	listen    ListenFunc
	byName    map[string]*site
	byUse     list.List // of *site, latest first
	listeners int
}

// open returns an address on which the ports lead to name. It fails if none does.
func (s *sites) open(name string, ports []uint16) (netip.Addr, error) {
	at := s.byName[name]
	if at == nil {
		at = &site{name: name, addr: s.gate.aliases.add(name), listeners: map[uint16]net.Listener{}}
		at.use, s.byName[name] = s.byUse.PushFront(at), at
		s.gate.announce(at)
	}
	s.byUse.MoveToFront(at.use)
	var err error
	for _, port := range ports {
		if at.listeners[port] != nil {
			continue
		}
		for s.listeners >= maxListeners {
			s.remove(s.byUse.Back().Value.(*site))
		}
		var l net.Listener
		if l, err = s.listen(netip.AddrPortFrom(at.addr, port)); err == nil {
			at.listeners[port] = l
			s.listeners++
			go s.gate.serveDirect(l, destination{host: name, port: port})
		}
	}
	if len(at.listeners) == 0 {
		s.remove(at)
		return netip.Addr{}, err
	}
	return at.addr, nil
}

func (s *sites) remove(at *site) {
	for _, l := range at.listeners {
		_ = l.Close()
	}
	s.listeners -= len(at.listeners)
	s.byUse.Remove(at.use)
	delete(s.byName, at.name)
	s.gate.aliases.remove(at.addr)
}

func (s *sites) close() {
	for _, at := range s.byName {
		s.remove(at)
	}
}

func (g *Gate) serveDirect(l net.Listener, d destination) {
	handle := func(c *client) { g.admit(c, protocolDirect, d, func(Event) {}) }
	if g.options.Via != "" {
		handle = func(c *client) { g.handOver(c, d) }
	}
	_ = g.serve(l, handle, func(net.Conn, Event) {}) // a listener that breaks refuses its clients
}

// handOver relays a direct connection to the gate at Options.Via.
func (g *Gate) handOver(c *client, d destination) {
	peer, release, err := g.askPeer(methodDirect, d.String())
	if err != nil {
		e := newEvent(protocolDirect, d, g.judge(d))
		e.fail(err)
		g.record(e)
		return
	}
	defer release()
	spliceWith(c.Conn, peer, func() int64 {
		defer c.doneSending()
		return pump(peer, c.Conn)
	})
}

// announce tells the gate at Options.Via of a made-up address, and waits until
// it has hung up. Without that, only clients that bring the address to the proxy fail.
func (g *Gate) announce(at *site) {
	if g.options.Via == "" {
		return
	}
	if peer, release, err := g.askPeer(methodAlias, at.name+"="+at.addr.String()); err == nil {
		defer release()
		_ = peer.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.Copy(io.Discard, peer)
	}
}

func (g *Gate) askPeer(method, target string) (peer net.Conn, release func(), err error) {
	ctx, cancel := context.WithTimeout(g.ctx, dialTimeout)
	defer cancel()
	if peer, err = g.options.Dialer.DialContext(ctx, "tcp", g.options.Via); err != nil {
		return nil, nil, err
	}
	release, ok := g.hold(peer)
	if !ok {
		return nil, nil, net.ErrClosed
	}
	if _, err := io.WriteString(peer, method+" "+target+" HTTP/1.1\r\n\r\n"); err != nil {
		release()
		return nil, nil, err
	}
	return peer, release, nil
}

// aliases maps made-up addresses back to their names, for clients that look a
// name up themselves and then ask the proxy for the address, as socks5:// does.
type aliases struct {
	mu    sync.Mutex
	names map[netip.Addr]string
	made  uint32
}

// add makes up an address. None is used twice before eight million others, so
// a client that remembers one for too long is refused, not misled.
func (a *aliases) add(name string) netip.Addr {
	a.mu.Lock()
	defer a.mu.Unlock()
	var b [4]byte
	a.made = a.made%aliasCount + 1
	binary.BigEndian.PutUint32(b[:], aliasBase+a.made)
	a.set(netip.AddrFrom4(b), name)
	return netip.AddrFrom4(b)
}

// addFromPeer takes "name=address". The sandbox can send that too, to no gain:
// the connection is then judged by the name, and goes to the name.
func (a *aliases) addFromPeer(pair string) {
	name, address, _ := strings.Cut(pair, "=")
	name, nameErr := parseName(name)
	addr, err := netip.ParseAddr(address)
	if nameErr == nil && err == nil && addr.Is4() && addr.IsLoopback() && addr.As4()[1] >= 128 {
		a.mu.Lock()
		defer a.mu.Unlock()
		if len(a.names) > maxListeners {
			clear(a.names)
		}
		a.set(addr, strings.Clone(name))
	}
}

func (a *aliases) set(addr netip.Addr, name string) {
	if a.names == nil {
		a.names = map[netip.Addr]string{}
	}
	a.names[addr] = name
}

func (a *aliases) remove(addr netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.names, addr)
}

func (a *aliases) resolve(d destination) destination {
	if !d.addr.IsLoopback() {
		return d
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if name, ok := a.names[d.addr]; ok {
		return destination{host: name, port: d.port}
	}
	return d
}
