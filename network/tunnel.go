package network

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"time"
)

// admit is where the connections of every front end meet. It calls answer once,
// when the outcome is known and before any byte is relayed.
func (g *Gate) admit(c *client, protocol string, d destination, answer func(Event)) {
	d = g.aliases.resolve(d)
	v := g.judge(d)
	e := newEvent(protocol, d, v)
	if !v.Allowed {
		g.refuse(c, e, answer)
		return
	}

	// Corporate proxies refuse a CONNECT to port 80, but take its requests.
	proxied := g.upstream.proxyFor(d, d.port == portHTTP) != nil
	v.inspect = v.inspect || proxied && d.port == portHTTP

	var origin net.Conn
	var err error
	switch {
	case !v.inspect:
		origin, err = g.dial(d, v.exact)
	case !proxied: // the origin is dialled for the first request that is allowed
		_, err = g.resolve(d, v.exact)
	}
	if err != nil {
		e.fail(err)
		g.refuse(c, e, answer)
		return
	}
	answer(e)
	if v.inspect {
		g.inspector.serveTunnel(c, d, e)
		return
	}
	if release, ok := g.hold(origin); ok {
		defer release()
		g.tunnel(c, origin, d, &e)
	}
	g.record(e)
}

// refuse records e, and tells the client.
func (g *Gate) refuse(c *client, e Event, answer func(Event)) {
	g.record(e)
	answer(e)
	c.doneSending()
	// Closing with bytes unread sends a reset, which can overtake the answer.
	_ = c.CloseWrite()
	_ = c.SetReadDeadline(time.Now().Add(time.Second))
	_, _ = io.CopyN(io.Discard, c, maxRequestHead)
}

// tunnel relays bytes. The origin's flow from the start, since it may speak
// first; the client's once they are known to be meant for d.
func (g *Gate) tunnel(c *client, origin net.Conn, d destination, e *Event) {
	_ = c.SetReadDeadline(time.Time{})
	e.BytesSent, e.BytesReceived = spliceWith(c.Conn, origin, func() int64 {
		defer c.doneSending()
		out := &countingWriter{Writer: origin}
		refused := g.screen(c, d, out)
		if refused != nil {
			e.fail(refused)
			_, _ = c.Close(), origin.Close()
			return out.count
		}
		if len(c.pending) > 0 {
			_, _ = out.Write(c.take(len(c.pending))) // pump meets the same error
		}
		return out.count + pump(origin, c.Conn)
	})
}

type countingWriter struct {
	io.Writer
	count int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.count += int64(n)
	return n, err
}

// screen keeps a client from asking d's server for another of its sites. What
// it has not written to origin stays pending.
func (g *Gate) screen(c *client, d destination, origin io.Writer) *refusal {
	if c.fill(1) != nil {
		return nil
	}
	if mayBeTLS(c.pending[0]) {
		return g.screenHello(c, d)
	}
	if d.port != portHTTP {
		return nil
	}
	// A byte that cannot start a request belongs to an upgraded connection, or
	// makes a web server hang up.
	for c.fill(1) == nil && mayBeHTTP(c.pending[0]) {
		if refused := g.screenRequest(c, d, origin); refused != nil {
			return refused
		}
	}
	return nil
}

func mayBeHTTP(first byte) bool {
	return first >= '\t' && first <= '\r' || first >= ' ' && first <= '~'
}

// screenRequest passes one HTTP/1 request on, if its Host is d's.
func (g *Gate) screenRequest(c *client, d destination, origin io.Writer) *refusal {
	notHTTP := &refusal{denied("port 80 carries well-formed HTTP/1 requests only", "")}
	_ = c.SetReadDeadline(time.Now().Add(g.headTimeout))
	head, err := c.nextHead(maxRequestHead)
	_ = c.SetReadDeadline(time.Time{})
	if err != nil {
		return notHTTP
	}
	if len(head) <= len("\r\n") {
		return nil // servers skip an empty line between requests
	}
	r, err := http.ReadRequest(bufio.NewReaderSize(bytes.NewReader(head), len(head)))
	if err != nil || r.ProtoMajor != 1 {
		return notHTTP
	}
	if r.Host != "" {
		if refused := g.checkName(d, "the Host header", r.Host); refused != nil {
			return refused
		}
	}
	if _, err = origin.Write(head); err == nil {
		err = copyBody(origin, c, r.ContentLength)
	}
	if err != nil {
		// Nothing more may pass unscreened, but the origin's answer is still due.
		_, _ = io.Copy(io.Discard, c)
	}
	return nil
}

// copyBody copies a request body of the given length, or a chunked one and its trailers.
func copyBody(origin io.Writer, c *client, length int64) error {
	if length >= 0 {
		_, err := io.CopyN(origin, c, length)
		return err
	}
	buffered := bufio.NewReader(c)
	chunks := httputil.NewChunkedWriter(origin)
	if _, err := io.Copy(chunks, httputil.NewChunkedReader(buffered)); err != nil {
		_ = c.Close()
		return err
	}
	ahead, _ := buffered.Peek(buffered.Buffered())
	c.pending = append(bytes.Clone(ahead), c.pending...)
	trailers, err := c.nextHead(maxRequestHead)
	if err == nil {
		_, err = origin.Write(append([]byte("0\r\n"), trailers...))
	}
	return err
}

// checkName decides whether a client that is connected to d may ask for a site
// by this name: d's own, or on a literal address any that rules leave open.
func (g *Gate) checkName(d destination, where, name string) *refusal {
	asked, err := parseAuthority(name, d.port)
	asked = g.aliases.resolve(asked)
	if err == nil && asked.host == d.host {
		return nil
	}
	var allowWith string
	if err == nil && d.addr.IsValid() {
		asked.port = d.port
		v := g.judge(asked)
		if v.Allowed && !v.inspect {
			return nil
		}
		allowWith = v.AllowWith
	}
	return &refusal{denied(clip(where+" names another host, "+name), allowWith)}
}
