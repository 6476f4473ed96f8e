package network

import "net/http"

// Covers reports whether allowing r allows all that allowing o does. A wildcard
// covers neither an exact name nor an address, since those may reach private
// ranges and it may not.
func (r Rule) Covers(o Rule) bool {
	if r.kind == wholeDomain && o.kind != subdomains && o.name != r.name {
		return false
	}
	if (r.kind == subdomains || r.kind == publicHosts) && o.kind != subdomains && o.kind != publicHosts {
		return false
	}
	return r.contains(o)
}

// Blocks reports whether denying r denies all that denying o does.
func (r Rule) Blocks(o Rule) bool { return r.AsDeny().contains(o.AsDeny()) }

// AsDeny spells out what r matches as a deny rule: with no port, every port.
func (r Rule) AsDeny() Rule {
	if r.noPort {
		r.port, r.noPort = anyPort, false
	}
	return r
}

// Overlaps reports whether some connection or request matches both rules as
// written. Pass a deny rule through [Rule.AsDeny] first.
func (r Rule) Overlaps(o Rule) bool {
	if !r.overlapsHost(o) {
		return false
	}
	if r.method == "" || o.method == "" {
		return true
	}
	return r.cleartext == o.cleartext &&
		(r.hasMethod(o.method) || o.hasMethod(r.method)) &&
		(r.query == "" || o.query == "" || r.query == o.query) &&
		r.path.overlaps(o.path)
}

// overlapsHost is Overlaps for the host and port alone.
func (r Rule) overlapsHost(o Rule) bool {
	if !r.hasPort(o.port) && !o.hasPort(r.port) {
		return false
	}
	return r.containsHost(o) || o.containsHost(r)
}

func (r Rule) contains(o Rule) bool {
	if !r.containsHost(o) || !r.hasPort(o.port) {
		return false
	}
	if r.method == "" {
		return true
	}
	return o.method != "" && r.cleartext == o.cleartext && r.hasMethod(o.method) &&
		(r.query == "" || r.query == o.query) && r.path.contains(o.path)
}

func (r Rule) containsHost(o Rule) bool {
	switch r.kind {
	case publicHosts:
		return o.kind != 0
	case addresses:
		return o.kind == addresses && r.prefix.Bits() <= o.prefix.Bits() && r.prefix.Contains(o.prefix.Addr())
	case exactName:
		return o.kind == exactName && o.name == r.name
	case subdomains:
		return isSubdomain(o.name, r.name) || (o.kind == subdomains && o.name == r.name)
	case wholeDomain:
		return isSubdomain(o.name, r.name) || o.name == r.name
	default:
		return false
	}
}

func (r Rule) hasPort(port uint16) bool { return r.port == anyPort || r.port == port }

func (r Rule) hasMethod(method string) bool {
	return r.method == anyMethod || r.method == method || (r.method == http.MethodGet && method == http.MethodHead)
}
