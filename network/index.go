package network

import (
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// An index finds the rules for a destination with a few map lookups, however
// many rules there are.
type index struct {
	groups   map[groupKey]*group
	ports    map[hostKey][]uint16
	prefixes []int // the lengths of the address ranges, longest first
}

type hostKey struct {
	kind   hostKind
	name   string
	prefix netip.Prefix
}

type groupKey struct {
	hostKey
	port uint16
}

// A group holds the rules that share a host pattern and a port.
type group struct {
	// exact tells a name or address that the user spelt out from a wildcard's match.
	exact bool
	whole *Rule // allows or denies all traffic

	firstRequest *Rule
	requests     map[string][]*Rule // method rules, by the text before their path's first *
	headLengths  []int
}

func newIndex(rules []Rule) *index {
	x := &index{groups: make(map[groupKey]*group, len(rules)), ports: make(map[hostKey][]uint16, len(rules))}
	for i := range rules {
		r := &rules[i]
		switch r.kind {
		case wholeDomain:
			x.add(hostKey{kind: exactName, name: r.name}, r)
			x.add(hostKey{kind: subdomains, name: r.name}, r)
		case addresses:
			if !slices.Contains(x.prefixes, r.prefix.Bits()) {
				x.prefixes = append(x.prefixes, r.prefix.Bits())
			}
			fallthrough
		default:
			x.add(hostKey{r.kind, r.name, r.prefix}, r)
		}
	}
	slices.Sort(x.prefixes)
	slices.Reverse(x.prefixes)
	return x
}

func (x *index) add(host hostKey, r *Rule) {
	g := x.groups[groupKey{host, r.port}]
	if g == nil {
		g = &group{exact: host.kind == exactName || host.kind == addresses}
		x.groups[groupKey{host, r.port}] = g
		x.ports[host] = append(x.ports[host], r.port)
	}
	if r.method == "" {
		if g.whole == nil {
			g.whole = r
		}
		return
	}
	if g.firstRequest == nil {
		g.firstRequest, g.requests = r, map[string][]*Rule{}
	}
	head, _, _ := strings.Cut(strings.ToLower(r.path.plain()), "*")
	head = strings.TrimSuffix(head, "/")
	g.requests[head] = append(g.requests[head], r)
	if !slices.Contains(g.headLengths, len(head)) {
		g.headLengths = append(g.headLengths, len(head))
	}
}

// hosts yields the keys under which rules for d's host stand, most specific first.
func (x *index) hosts(d destination) iter.Seq[hostKey] {
	return func(yield func(hostKey) bool) {
		if d.addr.IsValid() {
			for _, bits := range x.prefixes {
				if prefix, err := d.addr.Prefix(bits); err == nil && !yield(hostKey{kind: addresses, prefix: prefix}) {
					return
				}
			}
		} else {
			for key, more := (hostKey{kind: exactName, name: d.host}), true; more; key.kind = subdomains {
				if !yield(key) {
					return
				}
				_, key.name, more = strings.Cut(key.name, ".")
			}
		}
		yield(hostKey{kind: publicHosts})
	}
}

// matching yields the groups that match d, most specific first.
func (x *index) matching(d destination) iter.Seq[*group] {
	return func(yield func(*group) bool) {
		if len(x.groups) == 0 {
			return
		}
		for host := range x.hosts(d) {
			for _, port := range [...]uint16{d.port, anyPort} {
				if g := x.groups[groupKey{host, port}]; g != nil && !yield(g) {
					return
				}
			}
		}
	}
}

// A match is a rule that applies. The zero match is none.
type match struct {
	rule  *Rule
	exact bool
}

// find returns the most specific host rule and method rule for d.
func (x *index) find(d destination) (whole, request match) {
	for g := range x.matching(d) {
		if whole.rule == nil && g.whole != nil {
			whole = match{g.whole, g.exact}
		}
		if request.rule == nil && g.firstRequest != nil {
			request = match{g.firstRequest, g.exact}
		}
	}
	return whole, request
}

// findRequest returns the most specific method rule for d that accept takes.
func (x *index) findRequest(d destination, path pathReadings, accept func(*Rule) bool) match {
	for g := range x.matching(d) {
		for i, reading := range path[1:] {
			if i > 0 && reading == path[1] {
				continue
			}
			reading = strings.ToLower(reading)
			for _, n := range g.headLengths {
				rules := g.requests[reading[:min(n, len(reading))]]
				if i := slices.IndexFunc(rules, accept); i >= 0 {
					return match{rules[i], g.exact}
				}
			}
		}
	}
	return match{}
}

// findAddress returns the address rule that matches addr and port, if any.
func (x *index) findAddress(addr netip.Addr, port uint16) *Rule {
	if len(x.prefixes) == 0 {
		return nil
	}
	if whole, _ := x.find(destination{addr: addr, port: port}); whole.exact {
		return whole.rule
	}
	return nil
}
