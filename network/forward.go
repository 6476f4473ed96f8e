package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// flushInterval is how long a part of a slow response may wait for the next.
const flushInterval = 10 * time.Millisecond

// forward judges one request for d and, if it is allowed, relays it.
func (in *inspector) forward(w http.ResponseWriter, r *http.Request, d destination, cleartext bool) {
	// Clients offer other upgrades (h2c, TLS) unasked and do without them. They
	// would carry requests that the gate cannot see.
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		r.Header.Del("Upgrade")
	}
	req := newRequest(r, cleartext)
	v := in.gate.judgeRequest(d, req)
	if v.Allowed && !acquire(&in.requests, maxRequests) {
		v = denied("too many requests are under way", "")
	}
	e := newEvent(scheme(cleartext), d, v)
	if !v.Allowed {
		in.deny(w, r, e)
		return
	}
	defer in.requests.Add(-1)

	var sent, received atomic.Int64
	e.describe(r)
	defer func() { // the proxy panics to abort a broken response
		e.BytesSent, e.BytesReceived = sent.Load(), received.Load()
		in.gate.record(e)
	}()
	secrets := in.gate.swapFor(d, req)
	transport, viaProxy := in.pools().transportFor(d, v.exact, cleartext)
	proxy := httputil.ReverseProxy{
		Transport:     transport,
		BufferPool:    bufferPool{},
		FlushInterval: flushInterval,
		ErrorLog:      in.silent,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL = &url.URL{
				Scheme: scheme(cleartext), Host: d.String(),
				Path: r.URL.Path, RawPath: req.rawPath, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery,
			}
			p.Out.Host = hostHeader(r.Host, d, cleartext)
			p.Out.Header.Del("Max-Forwards") // at 0, the upstream proxy itself would answer
			if p.Out.Body != nil {
				p.Out.Body = countedBody{p.Out.Body, &sent, nil}
			}
			secrets.reveal(p.Out.Header)
		},
		ModifyResponse: func(response *http.Response) error {
			// Squid's error pages repeat the request, with the credentials in it.
			if viaProxy && (response.StatusCode == http.StatusProxyAuthRequired || response.Header.Get("X-Squid-Error") != "") {
				return fmt.Errorf("upstream proxy: %w", upstreamRefusal(response.StatusCode))
			}
			// Otherwise net/http discards the rest of an HTTP/1 upload as the response starts.
			_ = http.NewResponseController(w).EnableFullDuplex()
			e.Status = response.StatusCode
			secrets.conceal(response.Header)
			response.Body = countedBody{response.Body, &received, &sent}
			w.Header()["Content-Type"] = nil // or net/http makes one up
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, refused := errors.AsType[*refusal](err); !refused {
				err = errors.New(secrets.concealText(err.Error()))
			}
			e.fail(err)
			e.answer(w)
		},
	}
	if r.TLS == nil {
		ctx, cancel := in.gate.pastHalfClose(r.Context(), &received)
		defer cancel()
		r = r.WithContext(ctx)
	}
	proxy.ServeHTTP(interimWriter{w, secrets}, r)
	secrets.conceal(w.Header()) // the trailers
}

// pastHalfClose returns a context that outlasts a request's, which net/http ends
// as soon as the client stops sending. That client may still be listening, as
// BusyBox's wget is, so the request goes on for as long as the response does.
func (g *Gate) pastHalfClose(request context.Context, received *atomic.Int64) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(request))
	stop := context.AfterFunc(request, func() {
		defer cancel()
		for before := int64(-1); before != received.Load(); {
			before = received.Load()
			select {
			case <-time.After(g.headTimeout):
			case <-ctx.Done():
				return
			case <-g.ctx.Done():
				return
			}
		}
	})
	return ctx, func() { stop(); cancel() }
}

// hostHeader returns the Host for the origin: the client's if it spells d, since
// signed requests depend on it.
func hostHeader(asked string, d destination, cleartext bool) string {
	if asked == d.String() || d.port != defaultPort(cleartext) {
		return d.String()
	}
	return d.String()[:strings.LastIndexByte(d.String(), ':')]
}

func (in *inspector) deny(w http.ResponseWriter, r *http.Request, e Event) {
	e.describe(r)
	e.answer(w)
	in.gate.record(e)
}

func (e *Event) describe(r *http.Request) {
	e.Method, e.Path = clip(r.Method), clip(escapedPath(r.URL))
}

// answer tells the client of a request that did not get through.
func (e *Event) answer(w http.ResponseWriter) {
	e.Status = http.StatusBadGateway
	if e.Verdict == Deny {
		e.Status = http.StatusMethodNotAllowed
	}
	http.Error(w, strings.TrimSpace(e.explain()), e.Status)
}

// A countedBody counts the bytes of a body, which is writable after an upgrade.
type countedBody struct {
	io.ReadCloser
	read, written *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read.Add(int64(n))
	return n, err
}

func (b countedBody) Write(p []byte) (int, error) {
	w, ok := b.ReadCloser.(io.Writer)
	if !ok {
		return 0, errors.ErrUnsupported
	}
	n, err := w.Write(p)
	b.written.Add(int64(n))
	return n, err
}

type bufferPool struct{}

func (bufferPool) Get() []byte  { return burstBuffers.Get().(*[burstBuffer]byte)[:] }
func (bufferPool) Put(b []byte) { burstBuffers.Put((*[burstBuffer]byte)(b)) }
