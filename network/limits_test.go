package network

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

func TestConnectionLimit(t *testing.T) {
	w := newWorld(t)
	w.tcp(echo, 7)
	f := w.gate(Config{Allow: rules("ok.test:7")}, func(g *Gate) { g.maxConnections = 2 })
	first, second := f.connect("ok.test:7"), f.connect("ok.test:7")
	status, body := f.send("").response()
	contains(t, "past the limit", fmt.Sprint(status, body), "503", "too many connections")
	equal(t, "an open tunnel", first.send("ping").rest(), "ping")
	eventually(t, "a free place", func() bool { return f.connections.Load() == 1 })
	equal(t, "a new tunnel", f.connect("ok.test:7").send("ping").rest()+second.send("pong").rest(), "pingpong")
}

func TestSlowClientsAreDropped(t *testing.T) {
	w := newWorld(t)
	w.tcp(echo, portHTTP, portHTTPS)
	f := w.gate(Config{Allow: rules("ok.test:*")}, func(g *Gate) { g.headTimeout = 300 * time.Millisecond })
	idle := f.connect("ok.test:443")
	for _, start := range []string{
		"", "CONN", "CONNECT ok.test:443 HTTP/1.1\r\n", "GET http://ok.test/ HTTP/1.1\r\n", "\x05\x01",
		connectHead("ok.test:443") + "\x16\x03\x01\x02\x00\x01", connectHead("ok.test:80") + "GET / HT",
	} {
		defer func(p peer) {
			if _, err := p.in.ReadString(0); err == nil || strings.Contains(err.Error(), "timeout") {
				t.Errorf("after %q: %v", start, err)
			}
			if start == "" { // the last to be checked
				equal(t, "a quiet tunnel lives on", idle.send("ping").rest(), "ping")
			}
		}(f.send(start))
	}
}

func TestEndlessHeaderIsRefused(t *testing.T) {
	f := newWorld(t).allowing("ok.test:80")
	status, _ := f.send("GET http://ok.test/ HTTP/1.1\r\nA: " + strings.Repeat("a", maxRequestHead+8192)).response()
	equal(t, "status", status, http.StatusRequestHeaderFieldsTooLarge)
}

func liveMemory() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

// An idleListener accepts nothing, and holds no descriptor.
type idleListener struct {
	net.Listener
	closed chan struct{}
	done   atomic.Bool
	open   *atomic.Int64
}

func listenIdly(open *atomic.Int64) ListenFunc {
	return func(netip.AddrPort) (net.Listener, error) {
		open.Add(1)
		return &idleListener{closed: make(chan struct{}), open: open}, nil
	}
}

func (l *idleListener) Accept() (net.Conn, error) {
	<-l.closed
	return nil, net.ErrClosed
}

func (l *idleListener) Close() error {
	if !l.done.Swap(true) {
		l.open.Add(-1)
		close(l.closed)
	}
	return nil
}

func TestFloodOfNamesCostsBoundedMemory(t *testing.T) {
	var tally Tally
	var listeners atomic.Int64
	g := must(NewGate(Config{Allow: rules("*.ok.test:*")}, Options{Record: tally.Add, Resolver: newWorld(t), Dialer: newWorld(t)}))
	defer g.Close()
	s := newStub(g, listenIdly(&listeners))
	s.respond(query("kept.ok.test.", dnsmessage.TypeA))
	kept := s.sites.byName["kept.ok.test"]

	for i := range 3000 {
		name := fmt.Sprintf("n%d.ok.test", i)
		s.respond(query(name+".", dnsmessage.TypeA))
		s.respond(query("kept.ok.test.", dnsmessage.TypeA))
		must(g.resolve(destination{host: name, port: portHTTPS}, false))
	}
	equal(t, "listeners", listeners.Load(), maxListeners)
	equal(t, "aliases", len(g.aliases.names), maxListeners/3)
	equal(t, "lookups are bounded", len(g.lookups.entries) <= maxLookups, true)
	equal(t, "a name in use keeps its address", s.sites.byName["kept.ok.test"], kept)
	s.sites.close()
	equal(t, "listeners at the end", listeners.Load(), 0)

	before := liveMemory()
	const names = 30_000
	for i := range names {
		s.respond(query(fmt.Sprintf("%s%d.bad.test.", strings.Repeat("n", 50), i), dnsmessage.TypeA))
	}
	if grown := liveMemory() - before; grown > 1<<20 {
		t.Errorf("%d denied names hold %d bytes", names, grown)
	}
	equal(t, "denials", tally.Unexpected(), names)
	runtime.KeepAlive(s)
}

// A dial outlives the request that started it, so the limit on requests does not bound dials.
func TestAbandonedRequestsLeaveBoundedDials(t *testing.T) {
	w := newWorld(t)
	w.names["ok.test"] = []string{silentAddress}
	f := w.allowing("GET https://ok.test/*")
	c := f.client(true)
	dials := func() int { w.mu.Lock(); defer w.mu.Unlock(); return len(w.dials) }
	const room = 3
	f.inspector.pools().dials.Add(maxRequests - room)
	for i := range room {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, _ = c.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, "https://ok.test/", nil))) }() //nolint:bodyclose // it is cancelled
		eventually(t, "a dial", func() bool { return dials() > i })
		cancel()
	}
	contains(t, "one more", fetch(t, c, "GET https://ok.test/").body, "too many connections")
	equal(t, "dials", dials(), room)
}
