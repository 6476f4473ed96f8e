package network

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// defaultMaxConnections keeps a full gate, with two descriptors for each
	// connection and the DNS stub's listeners, under 20,000 descriptors.
	defaultMaxConnections = 8192
	// defaultHeadTimeout bounds the wait for a request's head or a TLS hello.
	defaultHeadTimeout = 30 * time.Second

	lookupLifetime = 10 * time.Second
	maxLookups     = 1024
)

// A Resolver looks names up. *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Dialer connects to addresses that passed the guard, and to the upstream
// proxy. *net.Dialer is one.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Options are a gate's surroundings. All may be left out.
type Options struct {
	// Record gets each event when its connection or request ends. Calls do not
	// overlap, and must not call the gate's Close.
	Record   func(Event)
	Resolver Resolver
	Dialer   Dialer
	// Forbidden adds to Config.Forbidden. It is first called when an address is
	// to be dialled, and again when its answer is some seconds old.
	Forbidden func() []netip.Addr
	// Via is the ip:port of another gate. This one then only serves DNS, and hands
	// direct connections to that one, which judges and records them.
	Via string
}

// A Gate lets a sandbox reach what its rules allow.
type Gate struct {
	*policy
	options   Options
	upstream  *upstream
	lookups   cache[[]netip.Addr]
	aliases   aliases
	inspector *inspector

	maxConnections int64
	headTimeout    time.Duration
	connections    atomic.Int64
	sending        atomic.Int64 // connections whose client may have more to say

	ctx    context.Context // ends at Close
	cancel context.CancelFunc

	mu      sync.Mutex
	open    map[*io.Closer]struct{} // nil after Close
	working sync.WaitGroup

	recording sync.Mutex
}

// NewGate returns a gate for c. It does no I/O and starts no goroutine.
func NewGate(c Config, o Options) (*Gate, error) {
	for _, s := range c.Secrets {
		if err := s.validate(); err != nil {
			return nil, err
		}
	}
	if o.Via == "" && c.Authority == nil && c.Terminates() {
		return nil, errors.New("method rules and secrets need a certificate authority")
	}
	if o.Resolver == nil {
		o.Resolver = net.DefaultResolver
	}
	if o.Dialer == nil {
		o.Dialer = &net.Dialer{KeepAlive: -1} // four system calls less for each tunnel
	}
	g := &Gate{
		policy:         newPolicy(c, remembered(o.Forbidden)),
		options:        o,
		lookups:        cache[[]netip.Addr]{limit: maxLookups, lifetime: lookupLifetime},
		maxConnections: defaultMaxConnections,
		headTimeout:    defaultHeadTimeout,
		open:           map[*io.Closer]struct{}{},
	}
	var err error
	if g.upstream, err = c.Upstream.parse(); err != nil {
		return nil, err
	}
	g.inspector = newInspector(g, c)
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g, nil
}

func remembered(list func() []netip.Addr) func() []netip.Addr {
	if list == nil {
		return nil
	}
	recent := cache[[]netip.Addr]{limit: 1, lifetime: lookupLifetime}
	return func() []netip.Addr {
		addrs, _ := recent.get("", func() ([]netip.Addr, error) { return list(), nil })
		return addrs
	}
}

// Serve answers CONNECT, plain HTTP and SOCKS5 on l. It closes l, and returns
// nil once l or the gate is closed.
func (g *Gate) Serve(l net.Listener) error {
	return g.serve(l, g.serveProxy, func(c net.Conn, e Event) { writeStatus(c, statusBusy, e) })
}

// serve runs handle for each connection, or busy if there are too many.
func (g *Gate) serve(l net.Listener, handle func(*client), busy func(net.Conn, Event)) error {
	l = &Backlog{Listener: l}
	release, ok := g.hold(l)
	if !ok {
		return nil
	}
	defer release()
	return acceptEach(l, func(conn net.Conn) {
		release, ok := g.hold(conn)
		if !ok {
			return
		}
		if g.connections.Add(1) > g.maxConnections {
			g.connections.Add(-1)
			e := busyEvent()
			busy(conn, e)
			g.record(e)
			release()
			return
		}
		c := &client{Conn: conn, sending: &g.sending}
		g.sending.Add(1)
		go func() {
			defer release()
			defer g.connections.Add(-1)
			defer c.doneSending()
			handle(c)
		}()
	})
}

func busyEvent() Event {
	return newEvent(protocolConnect, destination{host: "*"}, denied("too many connections are open", ""))
}

// hold makes Close close c, and wait for release, which closes c too. If the
// gate is closed already, so is c.
func (g *Gate) hold(c io.Closer) (release func(), ok bool) {
	g.mu.Lock()
	if ok = g.open != nil; ok {
		g.open[&c] = struct{}{}
		g.working.Add(1)
	}
	g.mu.Unlock()
	if !ok {
		_ = c.Close()
		return nil, false
	}
	return func() {
		_ = c.Close()
		g.mu.Lock()
		delete(g.open, &c)
		g.mu.Unlock()
		g.working.Done()
	}, true
}

func (g *Gate) record(e Event) {
	if g.options.Record != nil {
		g.recording.Lock()
		defer g.recording.Unlock()
		g.options.Record(e)
	}
}

// Drain waits, for at most limit, until all that clients have sent is passed on.
// Call it between the end of the sandbox and Close: a command may write to a
// direct connection and exit before the gate has even dialled.
func (g *Gate) Drain(limit time.Duration) {
	end := time.Now().Add(limit)
	g.mu.Lock()
	open := slices.Collect(maps.Keys(g.open))
	g.mu.Unlock()
	for _, held := range open {
		if backlog, ok := (*held).(*Backlog); ok {
			backlog.Flush(end)
		}
	}
	for g.sending.Load() > 0 && time.Now().Before(end) {
		time.Sleep(100 * time.Microsecond)
	}
}

// Close closes the gate's listeners and connections. Every event is recorded
// before it returns.
func (g *Gate) Close() error {
	g.mu.Lock()
	open := g.open
	g.open = nil
	g.mu.Unlock()
	g.cancel()
	for c := range open {
		_ = (*c).Close()
	}
	g.working.Wait()
	return nil
}
