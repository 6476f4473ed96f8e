package network

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// pools keep connections to origins between requests. They are kept apart by
// what the guard allowed when it passed them: a request that only a wildcard
// allows must not find a connection to a private address.
type pools struct {
	upstream        *upstream
	exact, wildcard *http.Transport
	proxied         *http.Transport // plain HTTP through the upstream proxy
	// dials outlive a request that is given up, so they need a limit of their own.
	dials atomic.Int32
}

func newPools(g *Gate, roots *x509.CertPool) *pools {
	p := &pools{upstream: g.upstream}
	transport := func(dial func(address string) (net.Conn, error)) *http.Transport {
		return &http.Transport{
			DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
				if !acquire(&p.dials, maxRequests) {
					return nil, errors.New("too many connections are being made")
				}
				defer p.dials.Add(-1)
				conn, err := dial(address)
				if err != nil {
					return nil, err
				}
				return g.pooled(conn)
			},
			TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
			TLSHandshakeTimeout: dialTimeout,
			ForceAttemptHTTP2:   true,
			// A dead connection would stall every request, and each frame costs a goroutine switch.
			HTTP2:                  &http.HTTP2Config{SendPingTimeout: 15 * time.Second, MaxReadFrameSize: 256 << 10},
			DisableCompression:     true,
			MaxIdleConns:           256,
			MaxIdleConnsPerHost:    64,
			IdleConnTimeout:        30 * time.Second,
			ExpectContinueTimeout:  time.Second,
			MaxResponseHeaderBytes: 1 << 20,
		}
	}
	toOrigin := func(exact bool) *http.Transport {
		return transport(func(address string) (net.Conn, error) {
			d, err := parseAuthority(address, 0)
			if err != nil {
				return nil, err
			}
			return g.dial(d, exact)
		})
	}
	p.exact, p.wildcard = toOrigin(true), toOrigin(false)
	if g.upstream != nil {
		p.proxied = transport(func(address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(g.ctx, dialTimeout)
			defer cancel()
			return g.options.Dialer.DialContext(ctx, "tcp", address)
		})
		p.proxied.Proxy = http.ProxyURL(g.upstream.http)
		// net/http would agree on HTTP/2 with an https:// proxy, and then refuse to send it an http:// URL.
		p.proxied.ForceAttemptHTTP2 = false
	}
	return p
}

func (p *pools) transportFor(d destination, exact, cleartext bool) (t *http.Transport, viaProxy bool) {
	switch {
	case cleartext && p.upstream.proxyFor(d, true) != nil:
		return p.proxied, true
	case exact:
		return p.exact, false
	default:
		return p.wildcard, false
	}
}

// A pooledConn is closed by its transport or by the gate, whichever is first.
type pooledConn struct {
	net.Conn
	release func()
}

func (g *Gate) pooled(conn net.Conn) (net.Conn, error) {
	release, ok := g.hold(conn)
	if !ok {
		return nil, net.ErrClosed
	}
	release = sync.OnceFunc(release)
	stop := context.AfterFunc(g.ctx, release)
	return &pooledConn{conn, func() { stop(); release() }}, nil
}

func (c *pooledConn) Close() error {
	c.release()
	return nil
}
