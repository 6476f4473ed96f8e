package network

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// dialStagger is the head start of one address over the next (RFC 8305).
	dialStagger = 250 * time.Millisecond
)

// dial connects to a destination that a rule allows. Every connection to an
// origin is made here. The error is a *refusal if the guard forbids it.
func (g *Gate) dial(d destination, exact bool) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(g.ctx, dialTimeout)
	defer cancel()
	if proxy := g.upstream.proxyFor(d, d.port == portHTTP); proxy != nil {
		return g.dialUpstream(ctx, proxy, d)
	}
	addrs, err := g.resolve(d, exact)
	if err != nil {
		return nil, err
	}
	return g.dialFirst(ctx, addrs, d.port)
}

// resolve returns the addresses of d that pass the guard, in the order to try them.
func (g *Gate) resolve(d destination, exact bool) ([]netip.Addr, error) {
	addrs := []netip.Addr{d.addr}
	if !d.addr.IsValid() {
		name := d.host
		if !exact {
			name += "." // with a search domain, a wildcard would reach names that no rule has seen
		}
		var err error
		if addrs, err = g.lookups.get(name, func() ([]netip.Addr, error) { return g.lookUp(name) }); err != nil {
			return nil, err
		}
	}
	var passed []netip.Addr
	var first *refusal
	for _, addr := range addrs {
		if refused := g.guard(d, addr, exact); refused == nil {
			passed = append(passed, addr)
		} else {
			first = cmp.Or(first, refused)
		}
	}
	if passed == nil {
		return nil, first
	}
	return passed, nil
}

// lookUp returns at least one address, IPv4 and IPv6 in turn. IPv4 leads, since
// a network without it fails at once and one with broken IPv6 stays silent.
func (g *Gate) lookUp(name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(g.ctx, dialTimeout)
	defer cancel()
	found, err := g.options.Resolver.LookupNetIP(ctx, "ip", name)
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound || err == nil && len(found) == 0 {
		return nil, errors.New("no such host")
	} else if err != nil {
		return nil, err
	}
	var v4, v6, addrs []netip.Addr
	for _, addr := range found {
		if addr = addr.Unmap(); addr.Is4() {
			v4 = append(v4, addr)
		} else {
			v6 = append(v6, addr)
		}
	}
	for i := range max(len(v4), len(v6)) {
		for _, family := range [][]netip.Addr{v4, v6} {
			if i < len(family) {
				addrs = append(addrs, family[i])
			}
		}
	}
	return addrs, nil
}

// dialFirst returns a connection to whichever address answers first.
func (g *Gate) dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	dial := func(ctx context.Context, addr netip.Addr) (net.Conn, error) {
		return g.options.Dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
	}
	if len(addrs) == 1 {
		return dial(ctx, addrs[0])
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts := make(chan attempt)
	var winner net.Conn
	var firstErr error
	for running := 0; running > 0 || len(addrs) > 0; {
		var stagger <-chan time.Time
		if len(addrs) > 0 {
			go func(addr netip.Addr) {
				conn, err := dial(ctx, addr)
				attempts <- attempt{conn, err}
			}(addrs[0])
			addrs, running, stagger = addrs[1:], running+1, time.After(dialStagger)
		}
		select {
		case <-stagger:
		case a := <-attempts:
			switch running--; {
			case a.err != nil:
				firstErr = cmp.Or(firstErr, a.err)
			case winner != nil:
				_ = a.conn.Close()
			default:
				winner, addrs = a.conn, nil
				cancel()
			}
		}
	}
	if winner == nil {
		return nil, firstErr
	}
	return winner, nil
}
