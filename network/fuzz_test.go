package network

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

func FuzzRule(f *testing.F) {
	for _, seeds := range []map[string]string{spellings, badRules} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseRule(text)
		if err != nil {
			return
		}
		again, err := ParseRule(r.String())
		equal(t, "parsing "+r.String(), err, nil)
		equal(t, "round trip", again, r)
		equal(t, "relations to itself", r.Covers(r) && r.Blocks(r) && r.Overlaps(r), true)
		equal(t, "safe in a list and a shell", strings.ContainsAny(clip(r.String()), `,'\`), false)
	})
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/pkg/a", "/pkg/../a", "/pkg/%2e%2e%2fa", "/pkg/..;/a", "/pkg/%%32e%%32e/a", "/pkg/@a%2fb"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		readings, err := readPath(raw)
		if err != nil || !pathPattern("/pkg/*").matchesAll(readings) {
			return
		}
		for range 3 { // a server that decodes up to three times
			if raw, err = url.PathUnescape(raw); err != nil {
				return
			}
			equal(t, raw+" stays below /pkg", strings.HasPrefix(path.Clean(raw)+"/", "/pkg/"), true)
		}
	})
}

// A script is a connection that reads fixed bytes and discards what is written.
type script struct {
	net.Conn
	io.Reader
}

func (s script) Read(p []byte) (int, error)       { return s.Reader.Read(p) }
func (script) Write(p []byte) (int, error)        { return len(p), nil }
func (script) Close() error                       { return nil }
func (script) LocalAddr() net.Addr                { return &net.TCPAddr{} }
func (script) RemoteAddr() net.Addr               { return &net.TCPAddr{} }
func (script) SetDeadline(time.Time) error        { return nil }
func (script) SetReadDeadline(time.Time) error    { return nil }
func (script) SetWriteDeadline(_ time.Time) error { return nil }

func scripted(input []byte) *client {
	return &client{Conn: script{Reader: bytes.NewReader(input)}, sending: new(atomic.Int64)}
}

// withGate runs use against a gate that allows ok.test, and checks that nothing else got anywhere.
func withGate(t *testing.T, use func(*Gate)) {
	w := &world{}
	g := must(NewGate(Config{Allow: rules("ok.test")}, Options{Resolver: w, Dialer: w, Record: func(e Event) {
		equal(t, e.Target()+" is allowed", e.Verdict == Allow && e.Target() != "ok.test:443", false)
		text := e.Host + e.Reason + e.Method + e.Path + e.AllowWith
		equal(t, text+" is printable", strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' }), false)
	}}))
	use(g)
	_ = g.Close()
	lookups, dials, _ := w.seen()
	for _, reached := range append(lookups, dials...) {
		equal(t, reached+" is allowed", reached == "ok.test" || reached == "198.51.100.7:443", true)
	}
}

func FuzzConnect(f *testing.F) {
	for _, seed := range []string{
		connectHead("ok.test:443"), connectHead("bad.test:443"), connectHead("[::1%a]:443"), "CONNECT \n\n",
		"GET https://ok.test/ HTTP/1.1\r\nHost: a\r\n\r\n" + connectHead("bad.test:1"),
		methodAlias + " bad.test=127.128.0.1 HTTP/1.1\n\n", methodDirect + " bad.test:443 HTTP/1.1\n\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) { withGate(t, func(g *Gate) { g.serveProxy(scripted(input)) }) })
}

func FuzzSOCKS(f *testing.F) {
	for _, host := range []string{"ok.test", "bad.test\x00ok.test", "198.51.100.7", "2001:db8::1", ""} {
		f.Add([]byte(socksRequest(socksConnect, host, portHTTPS)))
	}
	f.Fuzz(func(t *testing.T, input []byte) { withGate(t, func(g *Gate) { g.serveSOCKS(scripted(input)) }) })
}

func FuzzDNS(f *testing.F) {
	for _, name := range []string{"ok.test.", "bad.test.", ".", "\x00.test."} {
		f.Add(query(name, dnsmessage.TypeA))
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		withGate(t, func(g *Gate) {
			s := newStub(g, listenIdly(new(atomic.Int64)))
			defer s.sites.close()
			var m dnsmessage.Message
			if response := s.respond(packet); response != nil {
				equal(t, "unpacking", m.Unpack(response), nil)
			}
			for _, answer := range m.Answers {
				name := must(parseName(answer.Header.Name.String()))
				equal(t, name+" is allowed", name == "ok.test" || isLocalhost(name), true)
			}
		})
	})
}

// Whatever passes the check must not give Go's TLS server another name.
func FuzzHello(f *testing.F) {
	for _, name := range []string{"ok.test", "bad.test", ""} {
		f.Add(clientHello(name))
		f.Add(inRecordsOf(100, clientHello(name)))
		f.Add(append([]byte{recordAlert, 0, 1, 0, 2, 1, 90}, clientHello(name)...))
	}
	g := must(NewGate(Config{}, Options{}))
	f.Fuzz(func(t *testing.T, input []byte) {
		if g.screen(scripted(input), destination{host: "ok.test", port: portHTTPS}, io.Discard) != nil {
			return
		}
		_ = tls.Server(scripted(input), &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName != "" {
				equal(t, "the name that a server sees", must(parseAuthority(hello.ServerName, portHTTPS)).host, "ok.test")
			}
			return nil, errors.ErrUnsupported
		}}).Handshake()
	})
}
