package network

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Config is a gate's policy. It is plain data, and survives a JSON round trip.
type Config struct {
	Allow, Deny []Rule
	Secrets     []Secret
	// Forbidden lists the host's own addresses, to which only an address rule leads.
	Forbidden []netip.Addr
	Upstream  Upstream
	// Authority is needed if the gate terminates TLS.
	Authority *Authority
	// Roots holds, as PEM, the authorities that origins are verified against.
	// Empty means the system's.
	Roots []byte
}

// Terminates reports whether the gate may terminate some host's TLS, and so needs an Authority.
func (c Config) Terminates() bool {
	inspected := func(r Rule) bool {
		return r.method != "" && !r.cleartext &&
			!slices.ContainsFunc(c.Allow, func(o Rule) bool { return o.method == "" && o.Covers(r) })
	}
	return len(c.Allow) > 0 && (len(c.Secrets) > 0 ||
		slices.ContainsFunc(c.Deny, func(r Rule) bool { return r.method != "" }) ||
		slices.ContainsFunc(c.Allow, inspected))
}

// Check returns the verdict for a target: host, host:port, a URL (taken as a
// GET) or "METHOD URL". It makes no lookup, so the address guard may still
// refuse what a name resolves to.
func (c Config) Check(target string) (Verdict, error) {
	v, err := newPolicy(c, nil).check(strings.TrimSpace(target))
	if err != nil {
		return Verdict{}, fmt.Errorf("bad target %q: %w", target, err)
	}
	return v, nil
}

func (p *policy) check(target string) (Verdict, error) {
	if !strings.Contains(target, "://") {
		d, err := parseAuthority(target, portHTTPS)
		if err != nil {
			return Verdict{}, err
		}
		return p.judge(d).Verdict, nil
	}
	method := http.MethodGet
	if words := strings.Fields(target); len(words) == 2 {
		method, target = strings.ToUpper(words[0]), words[1]
	}
	u, err := url.Parse(target)
	if err != nil {
		return Verdict{}, errors.Unwrap(err)
	}
	d, err := urlDestination(u)
	if err != nil {
		return Verdict{}, err
	}
	asGitSends := http.Header{"Content-Type": {gitFetchType}}
	return p.judgeRequest(d, newRequest(&http.Request{Method: method, URL: u, Header: asGitSends}, u.Scheme == "http")).Verdict, nil
}

func urlDestination(u *url.URL) (destination, error) {
	if u.Scheme != "http" && u.Scheme != "https" {
		return destination{}, errors.New("not an http:// or https:// URL")
	}
	return parseAuthority(u.Host, defaultPort(u.Scheme == "http"))
}
