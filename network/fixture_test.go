package network

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience is how long a test waits before it calls something a hang.
const patience = time.Minute

// TestMain seeds the property tests. The command line is parsed later, and wins.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// tb is what *testing.T, *testing.B and *rapid.T share.
type tb interface {
	Helper()
	Cleanup(func())
	Errorf(string, ...any)
	Fatalf(string, ...any)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func rules(list string) (parsed []Rule) {
	for _, s := range SplitRules(list) {
		parsed = append(parsed, must(ParseRule(s)))
	}
	return parsed
}

func listen(t tb) net.Listener {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// A world is the network outside the gate. Every address in it is a pretence:
// its dialer only ever connects to loopback servers of the test's own.
type world struct {
	t         tb
	authority *Authority // of the origins

	mu       sync.Mutex
	names    map[string][]string // other names lead to 198.51.100.7
	ports    map[uint16]string
	lookups  []string
	dials    []string
	requests []*http.Request
}

func newWorld(t tb) *world {
	return &world{t: t, authority: must(NewAuthority()), names: map[string][]string{}, ports: map[uint16]string{}}
}

const silentAddress = "2001:db8::dead"

func (w *world) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lookups = append(w.lookups, host)
	texts, ok := w.names[strings.TrimSuffix(host, ".")]
	if !ok {
		texts = []string{"198.51.100.7"}
	}
	for _, text := range texts {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs, nil
}

func (w *world) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	w.mu.Lock()
	w.dials = append(w.dials, address)
	server, ok := w.ports[must(parsePort(port))]
	w.mu.Unlock()
	if strings.Contains(address, silentAddress) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if !ok {
		return nil, errors.New("connection refused")
	}
	return (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", server)
}

func (w *world) listen(ports ...uint16) net.Listener {
	l := listen(w.t)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, port := range ports {
		w.ports[port] = l.Addr().String()
	}
	return l
}

func (w *world) tcp(handle func(net.Conn), ports ...uint16) {
	go serveEach(w.listen(ports...), handle)
}

func serveEach(l net.Listener, handle func(net.Conn)) {
	_ = acceptEach(l, func(c net.Conn) {
		go func() {
			defer c.Close()
			handle(c)
		}()
	})
}

func echo(c net.Conn) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{c}, make([]byte, 1024))
}

func greet(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s%s %s", r.Method, r.Host, r.RequestURI, body)
}

// web serves HTTP on port 80 and HTTPS on 443, and logs the requests.
func (w *world) web(handle http.HandlerFunc) *world {
	server := &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			w.mu.Lock()
			w.requests = append(w.requests, r.Clone(context.Background()))
			w.mu.Unlock()
			handle(rw, r)
		}),
	}
	w.t.Cleanup(func() { _ = server.Close() })
	secure := tls.NewListener(w.listen(portHTTPS), &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return w.authority.issue(destination{host: hello.ServerName})
		},
	})
	for _, l := range []net.Listener{w.listen(portHTTP), secure} {
		go func() { _ = server.Serve(l) }()
	}
	return w
}

func (w *world) seen() (lookups, dials []string, requests []*http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.lookups), slices.Clone(w.dials), slices.Clone(w.requests)
}

// A fixture is a running gate.
type fixture struct {
	*Gate
	t       tb
	address string
	trust   *x509.CertPool // the origins' authority and the gate's

	events    []Event // guarded by Gate.recording
	listeners sync.Map
}

func (w *world) gate(c Config, adjust ...func(*Gate)) *fixture {
	f := &fixture{t: w.t, trust: x509.NewCertPool()}
	if c.Roots == nil {
		c.Roots = w.authority.CertPEM()
	}
	f.trust.AppendCertsFromPEM(w.authority.CertPEM())
	if c.Terminates() {
		c.Authority = must(NewAuthority())
		f.trust.AppendCertsFromPEM(c.Authority.CertPEM())
	}
	f.Gate = must(NewGate(c, Options{Resolver: w, Dialer: w, Record: func(e Event) { f.events = append(f.events, e) }}))
	for _, change := range adjust {
		change(f.Gate)
	}
	l := listen(w.t)
	f.address = l.Addr().String()
	go func() { _ = f.Serve(l) }()
	w.t.Cleanup(func() { _ = f.Close() })
	return f
}

func (w *world) allowing(list string) *fixture { return w.gate(Config{Allow: rules(list)}) }

// finish closes the gate and returns all its events.
func (f *fixture) finish() []Event {
	_ = f.Close()
	return f.events
}

// await returns the first n events, once there are that many.
func (f *fixture) await(n int) (events []Event) {
	f.t.Helper()
	eventually(f.t, fmt.Sprintf("%d events", n), func() bool {
		f.recording.Lock()
		defer f.recording.Unlock()
		events = slices.Clone(f.events)
		return len(events) >= n
	})
	return events[:n]
}

func eventually(t tb, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// A peer is a client's connection.
type peer struct {
	*net.TCPConn
	in *bufio.Reader
}

func dial(t tb, address string) peer {
	c := must(net.Dial("tcp", address)).(*net.TCPConn)
	t.Cleanup(func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(patience))
	return peer{c, bufio.NewReaderSize(c, 256)}
}

func (p peer) Read(b []byte) (int, error) { return p.in.Read(b) }

func (p peer) send(text string) peer {
	_, _ = io.WriteString(p.TCPConn, text) // the gate may have hung up
	return p
}

func (p peer) take(n int) string {
	b := make([]byte, n)
	n, _ = io.ReadFull(p.in, b)
	return string(b[:n])
}

// rest ends the client's side, and returns all that still arrives.
func (p peer) rest() string {
	_ = p.CloseWrite()
	b, _ := io.ReadAll(p.in)
	return string(b)
}

func (p peer) response() (status int, body string) {
	r, err := http.ReadResponse(p.in, nil)
	if err != nil {
		return 0, err.Error()
	}
	if r.ContentLength < 0 && r.TransferEncoding == nil { // a tunnel follows
		return r.StatusCode, ""
	}
	defer r.Body.Close()
	return r.StatusCode, string(must(io.ReadAll(r.Body)))
}

func connectHead(target string) string { return "CONNECT " + target + " HTTP/1.1\r\nHost: x\r\n\r\n" }

func (f *fixture) send(text string) peer { return dial(f.t, f.address).send(text) }

// connect returns an established tunnel.
func (f *fixture) connect(target string) peer {
	f.t.Helper()
	p := f.send(connectHead(target))
	if status, body := p.response(); status != http.StatusOK {
		f.t.Fatalf("CONNECT %s: %d %s", target, status, body)
	}
	return p
}

func socksRequest(command byte, host string, port uint16) string {
	request := []byte{socksVersion, 1, socksNoAuthentication, socksVersion, command, 0}
	switch addr, err := netip.ParseAddr(host); {
	case err != nil:
		request = append(append(request, socksName, byte(len(host))), host...)
	case addr.Is4():
		request = append(append(request, socksIPv4), addr.AsSlice()...)
	default:
		request = append(append(request, socksIPv6), addr.AsSlice()...)
	}
	return string(append(request, byte(port>>8), byte(port)))
}

func (f *fixture) socks(command byte, host string, port uint16) (p peer, code byte) {
	p = f.send(socksRequest(command, host, port))
	return p, p.take(2 + 10)[3]
}

// listenInside stands for the sandbox's namespace, in which any address can be bound.
func (f *fixture) listenInside(at netip.AddrPort) (net.Listener, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		f.listeners.Store(at, l.Addr().String())
	}
	return l, err
}

// stub starts the DNS stub, and returns a resolver that asks it.
func (f *fixture) stub() *net.Resolver {
	c := must(net.ListenPacket("udp", "127.0.0.1:0"))
	go func() { _ = f.ServeDNS(c, f.listenInside) }()
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", c.LocalAddr().String())
	}}
}

// direct connects as a client does that knows of no proxy.
func (f *fixture) direct(r *net.Resolver, name string, port uint16) (peer, error) {
	addrs, err := r.LookupNetIP(context.Background(), "ip", strings.TrimSuffix(name, ".")+".")
	if err != nil {
		return peer{}, err
	}
	address, ok := f.listeners.Load(netip.AddrPortFrom(addrs[0].Unmap(), port))
	if !ok {
		return peer{}, errors.New("connection refused")
	}
	return dial(f.t, address.(string)), nil
}

func (f *fixture) client(http2 bool) *http.Client {
	transport := &http.Transport{
		Proxy:             http.ProxyURL(&url.URL{Scheme: "http", Host: f.address}),
		TLSClientConfig:   &tls.Config{RootCAs: f.trust},
		ForceAttemptHTTP2: http2,
	}
	f.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience}
}

// An answer is a response with its body read.
type answer struct {
	status, major int
	header        http.Header
	body          string
	issuer        string
}

// fetch sends "METHOD URL [BODY]" with headers given as "Name: value".
func fetch(t tb, c *http.Client, line string, headers ...string) answer {
	t.Helper()
	words := append(strings.SplitN(line, " ", 3), "")
	request := must(http.NewRequest(words[0], words[1], strings.NewReader(words[2])))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Add(name, value); name == "Host" {
			request.Host = value
		}
	}
	r, err := c.Do(request)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	defer r.Body.Close()
	a := answer{status: r.StatusCode, major: r.ProtoMajor, header: r.Header, body: string(must(io.ReadAll(r.Body)))}
	if r.TLS != nil {
		a.issuer = r.TLS.PeerCertificates[0].Issuer.CommonName
	}
	return a
}

func equal[T comparable](t tb, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t tb, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s: %q lacks %q", what, got, want)
		}
	}
}

func bothVersions(t *testing.T, body func(t *testing.T, http2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { body(t, false) })
	t.Run("HTTP2", func(t *testing.T) { body(t, true) })
}
