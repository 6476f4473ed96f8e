package lab

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
)

// Proxy serves a company's HTTP proxy on port. It demands credentials
// ("user:password") unless they are empty. Its log is [Server.Requests].
func (s *Server) Proxy(port uint16, credentials string) *Server {
	forward := &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {},
		Transport: &http.Transport{
			DisableKeepAlives: true,
			DialContext:       func(_ context.Context, _, target string) (net.Conn, error) { return s.lab.dialName(target) },
		},
	}
	authorization := "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
	return s.HTTP(port, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case credentials != "" && r.Header.Get("Proxy-Authorization") != authorization:
			w.Header().Set("Proxy-Authenticate", "Basic")
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect:
			s.tunnel(w, r.Host)
		default:
			forward.ServeHTTP(w, r)
		}
	}))
}

func (s *Server) tunnel(w http.ResponseWriter, target string) {
	origin, err := s.lab.dialName(target)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer origin.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(origin, buffered)
		if tcp, ok := origin.(*net.TCPConn); ok {
			_ = tcp.CloseWrite()
		}
	}()
	_, _ = io.Copy(client, origin)
}

// dialName connects from the internet. It leaves no trace in the query log,
// which tells what the lab's host asked.
func (l *Lab) dialName(target string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(target)
	if err != nil {
		return nil, err
	}
	l.resolver.mu.Lock()
	addr, known := l.names[host]
	l.resolver.mu.Unlock()
	if known {
		host = addr.String()
	} else if net.ParseIP(host) == nil {
		return nil, fmt.Errorf("no such host: %s", host)
	}
	return l.dial(net.JoinHostPort(host, port))
}
