package network

import (
	"context"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxCertificates = 256
	// maxRequests bounds the requests under way, of which one HTTP/2 connection can hold many.
	maxRequests = 2048
)

// An inspector serves the connections whose requests are judged one by one:
// plain HTTP on the proxy port, and tunnels to hosts with a method rule or a secret.
type inspector struct {
	gate         *Gate
	authority    *Authority
	certificates cache[*identity]
	roots        func() *x509.CertPool // gives nil for the system's
	pools        func() *pools
	silent       *log.Logger

	requests atomic.Int32
}

func newInspector(g *Gate, c Config) *inspector {
	in := &inspector{
		gate:         g,
		authority:    c.Authority,
		certificates: cache[*identity]{limit: maxCertificates, lifetime: 24 * time.Hour},
		silent:       log.New(io.Discard, "", 0),
	}
	in.roots = sync.OnceValue(func() *x509.CertPool {
		if len(c.Roots) == 0 {
			return nil
		}
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(c.Roots)
		return pool
	})
	in.pools = sync.OnceValue(func() *pools { return newPools(g, in.roots()) })
	return in
}

// serveProxy serves requests that carry their destination in an absolute URL.
func (in *inspector) serveProxy(c *client) {
	conn := newServedConn(c)
	in.serveHTTP(conn, conn.closed, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect { // on a connection that was kept alive
			if _, buffered, err := http.NewResponseController(w).Hijack(); err == nil {
				defer conn.Close()
				ahead, _ := buffered.Peek(buffered.Reader.Buffered())
				c.pending = append(ahead[:len(ahead):len(ahead)], c.pending...)
				in.gate.serveConnect(c, r.RequestURI)
			}
			return
		}
		d, err := urlDestination(r.URL)
		if err != nil {
			in.deny(w, r, malformedEvent("http", r.Host, err))
			return
		}
		in.forward(w, r, in.gate.aliases.resolve(d), r.URL.Scheme == "http")
	})
}

// serveTunnel serves the requests in a tunnel to d. The tunnel's own event is
// recorded only if it carries none.
func (in *inspector) serveTunnel(c *client, d destination, e Event) {
	var used atomic.Bool
	_ = c.SetReadDeadline(time.Time{}) // clients open connections ahead of need
	if c.fill(1) != nil {
		in.gate.record(e)
		return
	}
	cleartext := !mayBeTLS(c.pending[0])
	handle := func(w http.ResponseWriter, r *http.Request) {
		used.Store(true)
		var refused *refusal
		if r.Method == http.MethodConnect || r.URL.Opaque != "" {
			refused = &refusal{denied("the request names no path", "")}
		} else if r.Host != "" {
			refused = in.gate.checkName(d, "the Host header", r.Host)
		}
		if refused != nil {
			in.deny(w, r, newEvent(scheme(cleartext), d, refused.decision))
			return
		}
		in.forward(w, r, d, cleartext)
	}

	if conn := newServedConn(c); cleartext {
		in.serveHTTP(conn, conn.closed, handle)
	} else if err := in.serveTLS(conn, d, handle); err != nil {
		e.fail(err)
	}
	if !used.Load() {
		in.gate.record(e)
	}
}

// serveHTTP serves HTTP/1 or HTTP/2 on conn until closed is.
func (in *inspector) serveHTTP(conn net.Conn, closed <-chan struct{}, handle http.HandlerFunc) {
	server := http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// An HTTP/2 handler can outlive its connection, and Close must wait for its event.
			release, ok := in.gate.hold(io.NopCloser(nil))
			if !ok {
				panic(http.ErrAbortHandler)
			}
			defer release()
			handle(w, r)
		}),
		BaseContext:                  func(net.Listener) context.Context { return in.gate.ctx },
		ReadHeaderTimeout:            in.gate.headTimeout,
		MaxHeaderBytes:               maxRequestHead,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     in.silent,
	}
	_ = server.Serve(&soleListener{conn, conn.LocalAddr(), closed})
}

// A servedConn tells when net/http is done with it.
type servedConn struct {
	*client
	closed chan struct{}
	once   sync.Once
}

func newServedConn(c *client) *servedConn { return &servedConn{client: c, closed: make(chan struct{})} }

func (c *servedConn) Close() error {
	defer c.once.Do(func() { close(c.closed) })
	return c.client.Close()
}

// A soleListener accepts one connection, and closes with it.
type soleListener struct {
	conn   net.Conn
	addr   net.Addr
	closed <-chan struct{}
}

func (l *soleListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.closed
	return nil, net.ErrClosed
}

func (l *soleListener) Close() error   { return nil }
func (l *soleListener) Addr() net.Addr { return l.addr }
