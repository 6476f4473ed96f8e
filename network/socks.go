package network

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
)

// The numbers of RFC 1928.
const (
	socksVersion = 5

	socksNoAuthentication = 0
	socksNoMethod         = 0xff

	socksConnect = 1

	socksIPv4 = 1
	socksName = 3
	socksIPv6 = 4

	socksSucceeded      = 0
	socksNotAllowed     = 2
	socksUnreachable    = 4
	socksBadCommand     = 7
	socksBadAddressType = 8
)

var errSOCKSAddressType = errors.New("unknown SOCKS address type")

func (g *Gate) serveSOCKS(c *client) {
	if !greetSOCKS(c) {
		return
	}
	reply := func(code byte) { _, _ = c.Write([]byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0}) }
	answer := func(e Event) {
		switch {
		case e.Verdict == Deny:
			reply(socksNotAllowed)
		case e.Error != "":
			reply(socksUnreachable)
		default:
			reply(socksSucceeded)
		}
	}
	command, host, port, err := readSOCKSRequest(c)
	if errors.Is(err, errSOCKSAddressType) {
		g.refuse(c, malformedEvent(protocolSOCKS, "?", err), func(Event) { reply(socksBadAddressType) })
	}
	if err != nil {
		return
	}
	d, err := parseHost(host, port)
	switch {
	case err != nil:
		g.refuse(c, malformedEvent(protocolSOCKS, host, err), answer)
	case command != socksConnect:
		g.refuse(c, newEvent(protocolSOCKS, d, denied("only the SOCKS command CONNECT is served", "")), func(Event) { reply(socksBadCommand) })
	case port == 0:
		g.refuse(c, malformedEvent(protocolSOCKS, host, errors.New("the port is missing")), answer)
	default:
		g.admit(c, protocolSOCKS, d, answer)
	}
}

func greetSOCKS(c *client) bool {
	greeting, err := c.next(2)
	if err != nil {
		return false
	}
	methods, err := c.next(int(greeting[1]))
	if err != nil {
		return false
	}
	if bytes.IndexByte(methods, socksNoAuthentication) < 0 {
		_, _ = c.Write([]byte{socksVersion, socksNoMethod})
		return false
	}
	_, err = c.Write([]byte{socksVersion, socksNoAuthentication})
	return err == nil
}

func readSOCKSRequest(c *client) (command byte, host string, port uint16, err error) {
	if err := c.fill(5); err != nil {
		return 0, "", 0, err
	}
	head := c.take(4)
	var length int
	switch head[3] {
	case socksIPv4:
		length = 4
	case socksIPv6:
		length = 16
	case socksName:
		length = int(c.take(1)[0])
	default:
		return 0, "", 0, errSOCKSAddressType
	}
	rest, err := c.next(length + 2)
	if err != nil {
		return 0, "", 0, err
	}
	host = string(rest[:length])
	if head[3] != socksName {
		addr, _ := netip.AddrFromSlice(rest[:length])
		host = addr.String()
	}
	return head[1], host, binary.BigEndian.Uint16(rest[length:]), nil
}
