package network

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	maxConnectHead = 16 << 10
	maxRequestHead = 64 << 10

	statusBusy = http.StatusServiceUnavailable

	// A gate made with Options.Via speaks to its peer with these two methods.
	// Neither gets a client more than CONNECT would.
	methodDirect = "SBX-DIRECT" // CONNECT with no answer
	methodAlias  = "SBX-ALIAS"  // name=address
)

// serveProxy serves one connection to the proxy port.
func (g *Gate) serveProxy(c *client) {
	_ = c.SetReadDeadline(time.Now().Add(g.headTimeout))
	if c.fill(1) != nil {
		return
	}
	if c.pending[0] == socksVersion {
		g.serveSOCKS(c)
		return
	}
	for len(c.pending) <= len(methodDirect) && !bytes.ContainsAny(c.pending, " \n\x00") {
		if c.fill(len(c.pending)+1) != nil {
			return
		}
	}
	switch method, _, _ := bytes.Cut(c.pending, []byte(" ")); string(method) {
	case http.MethodConnect, methodDirect, methodAlias:
		g.serveTunnelRequest(c)
	default:
		g.inspector.serveProxy(c)
	}
}

// serveTunnelRequest parses the request by hand: only its target matters, and
// net/http would cost more than the rest of the tunnel.
func (g *Gate) serveTunnelRequest(c *client) {
	head, err := c.nextHead(maxConnectHead)
	if errors.Is(err, errTooLong) {
		g.refuse(c, malformedEvent(protocolConnect, "?", err), func(e Event) { writeStatus(c, http.StatusRequestHeaderFieldsTooLarge, e) })
	}
	if err != nil {
		return
	}
	line, _, _ := bytes.Cut(head, []byte("\n"))
	method, rest, _ := strings.Cut(string(line), " ")
	target, version, _ := strings.Cut(rest, " ")
	switch {
	case !strings.HasPrefix(version, "HTTP/1."):
		g.refuse(c, malformedEvent(protocolConnect, withoutUser(target), errors.New("not an HTTP/1 request")),
			func(e Event) { writeStatus(c, http.StatusBadRequest, e) })
	case method == methodAlias:
		g.aliases.addFromPeer(target)
	case method == methodDirect:
		g.serveTarget(c, protocolDirect, target, func(Event) {})
	default:
		g.serveConnect(c, target)
	}
}

func (g *Gate) serveConnect(c *client, target string) {
	g.serveTarget(c, protocolConnect, target, func(e Event) {
		switch {
		case e.Verdict == Deny:
			writeStatus(c, http.StatusForbidden, e)
		case e.Error != "":
			writeStatus(c, http.StatusBadGateway, e)
		default:
			_, _ = io.WriteString(c, "HTTP/1.1 200 Connection established\r\n\r\n")
		}
	})
}

func (g *Gate) serveTarget(c *client, protocol, target string, answer func(Event)) {
	if d, err := parseAuthority(target, 0); err != nil {
		g.refuse(c, malformedEvent(protocol, withoutUser(target), err), answer)
	} else {
		g.admit(c, protocol, d, answer)
	}
}

// withoutUser keeps a password and a query out of the event for a malformed target.
func withoutUser(target string) string {
	target, _, _ = strings.Cut(target, "?")
	return target[strings.LastIndexByte(target, '@')+1:]
}

// writeStatus answers with an error page, after which the connection ends.
func writeStatus(c net.Conn, status int, e Event) {
	body := e.explain()
	_, _ = fmt.Fprintf(c, "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), len(body), body)
}
