package network

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
)

// A Rule names destinations to allow or deny. It is immutable and comparable.
// The zero Rule matches nothing.
type Rule struct {
	kind   hostKind
	name   string       // for exactName, subdomains and wholeDomain
	prefix netip.Prefix // for addresses
	port   uint16       // anyPort for ":*"
	// noPort tells "example.com" from "example.com:443". They allow the same,
	// but the first denies every port.
	noPort bool

	// These are set in a method rule only.
	method    string // or anyMethod
	cleartext bool   // http://
	path      pathPattern
	query     string // name=value, or "" for any query

	source string
}

type hostKind uint8

const (
	exactName   hostKind = iota + 1 // example.com
	subdomains                      // *.example.com
	wholeDomain                     // .example.com
	publicHosts                     // *
	addresses                       // 10.1.0.0/16
)

const (
	anyPort   = 0
	anyMethod = "*"

	ruleForms = `rules look like example.com, *.example.com, example.com:22, 10.1.0.0/16:5432, [2001:db8::1]:443 or "GET https://example.com/pkg/*"`
)

// SplitRules splits a comma-separated list, and drops its empty entries.
func SplitRules(list string) []string {
	var rules []string
	for rule := range strings.SplitSeq(list, ",") {
		if rule = strings.TrimSpace(rule); rule != "" {
			rules = append(rules, rule)
		}
	}
	return rules
}

// ParseRule parses one rule. Presets are not rules: the caller expands them.
func ParseRule(s string) (Rule, error) {
	var r Rule
	var err error
	switch words := strings.Fields(s); {
	case len(words) == 2 && strings.Contains(words[1], "://"):
		err = r.parseRequest(words[0], words[1])
	case len(words) != 1:
		err = errors.New("a rule is one host, or a method and a URL")
	case strings.Contains(s, "://"):
		err = hint.Errorf(`name the host alone, or put a method first, as in "GET https://example.com/*"`, "a URL needs a method")
	default:
		err = r.parseHostPort(words[0])
	}
	if err != nil {
		return Rule{}, hint.Errorf(cmp.Or(hint.Of(err), ruleForms), "bad network rule %q: %w", s, err)
	}
	return r, nil
}

func (r *Rule) parseHostPort(s string) (err error) {
	host, port, hasPort := s, "", false
	if i := strings.LastIndexByte(s, ':'); i > strings.LastIndexAny(s, "]/") {
		host, port, hasPort = s[:i], s[i+1:], true
	}
	inner, bracketed := unbracket(host)
	if isRange := strings.Contains(inner, "/"); !isRange && bracketed != strings.Contains(inner, ":") {
		return errors.New("brackets go around an IPv6 address, and nothing else")
	}
	switch {
	case !hasPort:
		r.port, r.noPort = portHTTPS, true
	case port != "*":
		if r.port, err = parsePort(port); err != nil {
			return err
		}
	}
	return r.parseHostPattern(inner)
}

func (r *Rule) parseHostPattern(host string) (err error) {
	switch {
	case host == "*":
		r.kind = publicHosts
	case strings.Contains(host, "/"):
		return r.parseRange(host)
	case strings.HasPrefix(host, "*."):
		r.kind = subdomains
		r.name, err = parseName(host[2:])
	case strings.HasPrefix(host, "."):
		r.kind = wholeDomain
		r.name, err = parseName(host[1:])
	default:
		var d destination
		if d, err = parseHost(host, 0); d.addr.IsValid() {
			r.kind, r.prefix = addresses, netip.PrefixFrom(d.addr, d.addr.BitLen())
		} else {
			r.kind, r.name = exactName, d.host
		}
	}
	if isLocalhost(r.name) {
		return hint.Errorf("to reach a port on the host's loopback, use --host-port PORT",
			"localhost is the sandbox's own loopback, which needs no rule")
	}
	return err
}

func (r *Rule) parseRange(s string) error {
	prefix, err := netip.ParsePrefix(s)
	switch {
	case err != nil:
		return errors.New("not an address range, and a path needs a method and a URL")
	case prefix.Addr().Is4In6():
		return errOddAddress
	case prefix != prefix.Masked():
		return hint.Errorf(fmt.Sprintf("write %s for the range, or %s for the one address", prefix.Masked(), prefix.Addr()),
			"the range has address bits set beyond its length")
	}
	r.kind, r.prefix = addresses, prefix
	return nil
}

func (r *Rule) parseRequest(method, url string) (err error) {
	methods := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "REPORT", anyMethod}
	if r.method = strings.ToUpper(method); !slices.Contains(methods, r.method) {
		return hint.Errorf("the methods are "+strings.Join(methods, " "), "unknown method %q", method)
	}
	scheme, rest, _ := strings.Cut(url, "://")
	if r.cleartext = strings.EqualFold(scheme, "http"); !r.cleartext && !strings.EqualFold(scheme, "https") {
		return errors.New("the URL must start with https:// or http://")
	}
	slash := strings.IndexByte(rest, '/')
	if slash < 0 {
		return hint.Errorf("end it with /* for every path", "the URL has no path")
	}
	if err := r.parseHostPort(rest[:slash]); err != nil {
		return err
	}
	if r.noPort {
		r.port, r.noPort = defaultPort(r.cleartext), false
	}
	path, query, hasQuery := strings.Cut(rest[slash:], "?")
	if hasQuery && !isParameter(query) {
		return errors.New("a query must be one name=value, in letters, digits and - _ . ~")
	}
	r.query = query
	r.path, err = parsePathPattern(path)
	return err
}

func defaultPort(cleartext bool) uint16 {
	if cleartext {
		return portHTTP
	}
	return portHTTPS
}

// String returns the rule's canonical spelling, which parses to the same rule.
func (r Rule) String() string {
	host := r.hostPattern()
	switch {
	case r.kind == 0, r.noPort, r.method != "" && r.port == defaultPort(r.cleartext):
	case r.port == anyPort:
		host += ":*"
	default:
		host += ":" + strconv.Itoa(int(r.port))
	}
	if r.method == "" {
		return host
	}
	text := r.method + " " + scheme(r.cleartext) + "://" + host + r.path.String()
	if r.query != "" {
		text += "?" + r.query
	}
	return text
}

func scheme(cleartext bool) string {
	if cleartext {
		return "http"
	}
	return "https"
}

func (r Rule) hostPattern() string {
	switch r.kind {
	case subdomains:
		return "*." + r.name
	case wholeDomain:
		return "." + r.name
	case publicHosts:
		return "*"
	case addresses:
		host := r.prefix.String()
		if r.prefix.IsSingleIP() {
			host = r.prefix.Addr().String()
		}
		if r.prefix.Addr().Is6() {
			return "[" + host + "]"
		}
		return host
	default:
		return r.name
	}
}

// From returns r labelled with where it came from, such as "@npm".
func (r Rule) From(source string) Rule {
	r.source = source
	return r
}

// Source returns the label given to [Rule.From].
func (r Rule) Source() string { return r.source }

// BaseURL returns the https URL under which all that r matches lies, such as
// "https://example.com:8443/npm/", and "" if r does not name one TLS host.
func (r Rule) BaseURL() string {
	if r.cleartext || (r.kind != exactName && r.kind != wholeDomain && !r.prefix.IsSingleIP()) {
		return ""
	}
	host := strings.TrimPrefix(r.hostPattern(), ".")
	if r.port != portHTTPS && r.port != anyPort {
		host += ":" + strconv.Itoa(int(r.port))
	}
	head, _, _ := strings.Cut(r.path.String(), "*")
	return "https://" + host + cmp.Or(head[:strings.LastIndexByte(head, '/')+1], "/")
}

// MarshalText returns the canonical spelling, then a tab and the source if there is one.
func (r Rule) MarshalText() ([]byte, error) {
	return []byte(strings.TrimSuffix(r.String()+"\t"+r.source, "\t")), nil
}

// UnmarshalText is the inverse of [Rule.MarshalText].
func (r *Rule) UnmarshalText(text []byte) error {
	spelling, source, _ := strings.Cut(string(text), "\t")
	rule, err := ParseRule(spelling)
	*r = rule.From(source)
	return err
}
