package network

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/sbx-run/sbx/internal/hint"
)

// Upstream names the proxies through which the gate itself must go. The URLs may
// hold credentials. The zero Upstream is none.
type Upstream struct {
	HTTPS, HTTP string
	NoProxy     string
}

// UpstreamFromEnv reads HTTPS_PROXY, HTTP_PROXY and NO_PROXY, or their lower-case twins.
func UpstreamFromEnv(getenv func(string) string) (Upstream, error) {
	get := func(name string) string {
		return strings.TrimSpace(cmp.Or(getenv(name), getenv(strings.ToLower(name))))
	}
	u := Upstream{HTTPS: get("HTTPS_PROXY"), HTTP: get("HTTP_PROXY"), NoProxy: get("NO_PROXY")}
	if _, err := u.parse(); err != nil || !u.IsSet() {
		return Upstream{}, err
	}
	return u, nil
}

// IsSet reports whether there is an upstream proxy.
func (u Upstream) IsSet() bool { return u.HTTPS != "" || u.HTTP != "" }

// String returns the proxy's address, without its credentials.
func (u Upstream) String() string {
	if parsed, err := parseProxyURL("", cmp.Or(u.HTTPS, u.HTTP)); err == nil && parsed != nil {
		return parsed.Host
	}
	return ""
}

// An upstream is a parsed Upstream, or nil.
type upstream struct {
	https, http *url.URL
	// bypass gives no URL for what NO_PROXY lists, and for loopback.
	bypass func(*url.URL) (*url.URL, error)
}

func (u Upstream) parse() (*upstream, error) {
	if !u.IsSet() {
		return nil, nil
	}
	secure, err := parseProxyURL("HTTPS_PROXY", u.HTTPS)
	if err != nil {
		return nil, err
	}
	plain, err := parseProxyURL("HTTP_PROXY", u.HTTP)
	if err != nil {
		return nil, err
	}
	return &upstream{secure, plain, (&httpproxy.Config{HTTPSProxy: "proxy", NoProxy: u.NoProxy}).ProxyFunc()}, nil
}

// parseProxyURL returns a URL that has a port. Its error never quotes the text.
func parseProxyURL(variable, text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	// A path or a query is what is left of a password with a / or a ? in it.
	if u, err := url.Parse(text); err == nil && u.Hostname() != "" && len(u.Path) <= 1 && u.RawQuery+u.Fragment == "" {
		if port := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[u.Scheme]; port != "" {
			u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
			return u, nil
		}
	}
	return nil, hint.Errorf("write it as http://user:password@host:port, with special characters percent-encoded, or unset it",
		"%s is not an http, https or socks5 URL", variable)
}

// proxyFor returns the proxy for d, or nil if d is dialled directly.
func (u *upstream) proxyFor(d destination, cleartext bool) *url.URL {
	if u == nil {
		return nil
	}
	if via, _ := u.bypass(&url.URL{Scheme: "https", Host: d.String()}); via == nil { // fails under CGI only
		return nil
	}
	if cleartext {
		return u.http
	}
	return u.https
}

// dialUpstream opens a tunnel to d through a proxy, which resolves the name.
func (g *Gate) dialUpstream(ctx context.Context, via *url.URL, d destination) (net.Conn, error) {
	conn, err := g.options.Dialer.DialContext(ctx, "tcp", via.Host)
	if err != nil {
		return nil, fmt.Errorf("upstream proxy: %w", err)
	}
	tunnel, stop := conn, context.AfterFunc(ctx, func() { _ = conn.Close() })
	switch via.Scheme {
	case "http":
		err = requestTunnel(tunnel, via.User, d)
	case "https":
		tunnel = tls.Client(conn, &tls.Config{ServerName: via.Hostname(), RootCAs: g.inspector.roots(), MinVersion: tls.VersionTLS12})
		err = requestTunnel(tunnel, via.User, d)
	default:
		var socks proxy.Dialer
		if socks, err = proxy.FromURL(via, dialed{conn}); err == nil {
			_, err = socks.Dial("tcp", d.String())
		}
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("upstream proxy: %w", err)
	}
	return tunnel, nil
}

// dialed is a dialer whose connection is there already.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

func requestTunnel(conn net.Conn, user *url.Userinfo, d destination) error {
	head := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", d)
	if user != nil {
		password, _ := user.Password()
		head += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, head+"\r\n"); err != nil {
		return err
	}
	// Byte by byte, so as to take nothing from an origin that speaks first.
	var answer []byte
	for b := make([]byte, 1); !bytes.HasSuffix(answer, []byte("\n\r\n")) && !bytes.HasSuffix(answer, []byte("\n\n")); {
		if _, err := io.ReadFull(conn, b); err != nil {
			return err
		}
		if answer = append(answer, b[0]); len(answer) > maxRequestHead {
			break
		}
	}
	// The proxy's own words are never passed on: they may repeat the credentials.
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(answer)), nil)
	if err != nil {
		return errors.New("its answer is not HTTP")
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return upstreamRefusal(response.StatusCode)
	}
	return nil
}

func upstreamRefusal(status int) error {
	return fmt.Errorf("it answered %d %s", status, http.StatusText(status))
}
