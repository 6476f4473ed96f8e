package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	portSSH   = 22
	portHTTP  = 80
	portHTTPS = 443

	maxName  = 253
	maxLabel = 63
)

// A destination is a host and port in their one canonical spelling.
type destination struct {
	host string     // a name, or the text of addr
	addr netip.Addr // valid if the client gave a literal address
	port uint16
}

func (d destination) String() string {
	return net.JoinHostPort(d.host, strconv.Itoa(int(d.port)))
}

// parseAuthority parses host:port. The port may be missing unless defaultPort is 0.
func parseAuthority(s string, defaultPort uint16) (destination, error) {
	host, port := s, defaultPort
	if i := strings.LastIndexByte(s, ':'); i > strings.LastIndexByte(s, ']') {
		var err error
		if port, err = parsePort(s[i+1:]); err != nil {
			return destination{}, err
		}
		host = s[:i]
	}
	inner, bracketed := unbracket(host)
	switch {
	case port == 0:
		return destination{}, errors.New("the port is missing")
	case bracketed != strings.Contains(inner, ":"):
		return destination{}, errors.New("brackets go around an IPv6 address, and nothing else")
	}
	return parseHost(inner, port)
}

func unbracket(s string) (inner string, ok bool) {
	if len(s) < 2 || s[0] != '[' || s[len(s)-1] != ']' {
		return s, false
	}
	return s[1 : len(s)-1], true
}

// parseHost parses a name or a literal address without brackets.
func parseHost(host string, port uint16) (destination, error) {
	if !looksLikeAddress(host) {
		name, err := parseName(host)
		return destination{host: name, port: port}, err
	}
	addr, err := netip.ParseAddr(host)
	if err != nil || addr.Zone() != "" {
		return destination{}, errOddAddress
	}
	addr = addr.Unmap()
	return destination{addr.String(), addr, port}, nil
}

var errOddAddress = errors.New("not the usual spelling of an address")

// looksLikeAddress reports whether some resolver would read host as a number:
// inet_aton also takes 0x7f.1, 0177.1 and 2130706433.
func looksLikeAddress(host string) bool {
	if strings.Contains(host, ":") {
		return true
	}
	last, digits := host[strings.LastIndexByte(host, '.')+1:], "0123456789"
	if last == "" {
		return false
	}
	if hex, ok := strings.CutPrefix(last, "0x"); ok {
		last, digits = hex, "0123456789abcdef"
	}
	return strings.TrimLeft(last, digits) == ""
}

// parseName returns a DNS name in lower-case ASCII, without a trailing dot.
func parseName(name string) (string, error) {
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		ascii, err := idna.Lookup.ToASCII(name)
		if err != nil || !utf8.ValidString(name) {
			return "", errors.New("not a valid international name")
		}
		name = ascii
	}
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	switch {
	case name == "":
		return "", errors.New("the host is missing")
	case len(name) > maxName:
		return "", fmt.Errorf("a name has at most %d characters", maxName)
	case looksLikeAddress(name):
		return "", errOddAddress
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabel {
			return "", fmt.Errorf("each part of a name has 1 to %d characters", maxLabel)
		}
		if label[0] == '-' {
			return "", errors.New("no part of a name starts with a hyphen")
		}
		for _, c := range label {
			if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' {
				return "", fmt.Errorf("a name cannot contain %q", c)
			}
		}
	}
	return name, nil
}

func parsePort(s string) (uint16, error) {
	port, err := strconv.ParseUint(s, 10, 16)
	if err != nil || s[0] == '0' {
		return 0, errors.New("a port is a number from 1 to 65535")
	}
	return uint16(port), nil
}

func isLocalhost(name string) bool {
	return name == "localhost" || isSubdomain(name, "localhost")
}

func isSubdomain(name, parent string) bool {
	rest, ok := strings.CutSuffix(name, parent)
	return ok && strings.HasSuffix(rest, ".")
}
