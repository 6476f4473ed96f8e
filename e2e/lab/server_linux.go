package lab

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
)

// A Server is a machine on the lab's internet, with an address of its own.
// Its methods panic if they cannot listen, as those of httptest do.
type Server struct {
	Name string // the first of its names
	Addr netip.Addr

	lab         *Lab
	names       []string
	release     func()
	connections atomic.Int64

	mu       sync.Mutex
	closers  []io.Closer
	requests []Request
}

// A Request is what a [Server] logs of an HTTP request.
type Request struct {
	Method, Host, URI string
	Header            http.Header
}

// NewServer makes a server that the names, in lower case, resolve to.
// It waits while another server has one of them.
func (l *Lab) NewServer(names ...string) *Server {
	addr := <-l.free
	return &Server{Name: names[0], Addr: addr, lab: l, names: names, release: l.Point(addr, names...)}
}

// Close stops the server and frees its names.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.closers {
		_ = c.Close()
	}
	s.release()
	s.lab.free <- s.Addr
}

// Connections counts the TCP connections that reached any port of the server.
func (s *Server) Connections() int { return int(s.connections.Load()) }

// Requests lists the HTTP requests that reached the server.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *Server) closeLater(c io.Closer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, c)
}

type countingListener struct {
	net.Listener
	count *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.count.Add(1)
	}
	return conn, err
}

// Listen opens a port until the server is closed.
func (s *Server) Listen(port uint16) net.Listener {
	var listener net.Listener
	err := s.lab.OnInternet(func() (err error) {
		listener, err = net.Listen("tcp4", netip.AddrPortFrom(s.Addr, port).String())
		return err
	})
	if err != nil {
		panic(err)
	}
	s.closeLater(listener)
	return countingListener{listener, &s.connections}
}

// TCP calls handle for each connection to port, and closes the connection after it.
func (s *Server) TCP(port uint16, handle func(net.Conn)) *Server {
	listener := s.Listen(port)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return s
}

// HTTP serves plain HTTP on port.
func (s *Server) HTTP(port uint16, handler http.Handler) *Server {
	server, listener := s.logged(handler), s.Listen(port)
	go func() { _ = server.Serve(listener) }()
	return s
}

// HTTPS serves HTTP/1.1 and HTTP/2 on port, with a certificate that the lab trusts.
func (s *Server) HTTPS(port uint16, handler http.Handler) *Server {
	certificate, err := s.lab.Certificate(append([]string{s.Addr.String()}, s.names...)...)
	if err != nil {
		panic(err)
	}
	server, listener := s.logged(handler), s.Listen(port)
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return s
}

func (s *Server) logged(handler http.Handler) *http.Server {
	server := &http.Server{
		ErrorLog: log.New(io.Discard, "", 0), // Cut handshakes are what many tests are about.
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			s.requests = append(s.requests, Request{r.Method, r.Host, r.RequestURI, r.Header.Clone()})
			s.mu.Unlock()
			handler.ServeHTTP(w, r)
		}),
	}
	s.closeLater(server)
	return server
}

// Greeting is the body of each answer of an [Server.Origin].
func (s *Server) Greeting() string { return fmt.Sprintf("hello from %s\n", s.Name) }

// URL is the server's HTTPS address.
func (s *Server) URL() string { return "https://" + s.Name }

// Origin serves the greeting over HTTPS on 443 and HTTP on 80, and echoes TCP on 7.
func (s *Server) Origin() *Server {
	greet := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, s.Greeting()) })
	return s.HTTPS(443, greet).HTTP(80, greet).TCP(7, func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
}
