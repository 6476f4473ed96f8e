package network

import (
	"net/netip"
	"slices"
	"strings"
)

// A Verdict is the gate's answer for a connection or a request.
type Verdict struct {
	Allowed bool
	// Rule is the rule that allows it, or the deny rule if Explicit.
	Rule     Rule
	Explicit bool
	// Reason says why it is denied.
	Reason string
	// AllowWith is the narrowest rule that would allow it, or "" if none would.
	AllowWith string
}

// A decision is a verdict, and how to carry it out.
type decision struct {
	Verdict
	// exact is set if the rule spells the host out, so that it may be private.
	exact bool
	// inspect is set if the connection is not a tunnel: each request is judged.
	inspect bool
}

func allowedBy(m match) decision {
	return decision{Verdict: Verdict{Allowed: true, Rule: *m.rule}, exact: m.exact}
}

func deniedBy(r *Rule) decision {
	return decision{Verdict: Verdict{Rule: *r, Explicit: true, Reason: "the deny rule " + r.String() + " matches"}}
}

func denied(reason, allowWith string) decision {
	return decision{Verdict: Verdict{Reason: reason, AllowWith: allowWith}}
}

const reasonNoRule = "no rule allows it"

// A policy is a Config made ready for matching. It does no I/O.
type policy struct {
	allow, deny *index
	secrets     []scopedSecret
	forbidden   []netip.Addr
	hostAddrs   func() []netip.Addr // may be nil
}

func newPolicy(c Config, hostAddrs func() []netip.Addr) *policy {
	p := &policy{allow: newIndex(slices.Clone(c.Allow)), forbidden: slices.Clone(c.Forbidden), hostAddrs: hostAddrs}
	deny := make([]Rule, len(c.Deny))
	for i, r := range c.Deny {
		deny[i] = r
		if r.noPort {
			deny[i].port = anyPort // noPort stays, so that events spell the rule as the user did
		}
	}
	p.deny = newIndex(deny)
	for _, s := range c.Secrets {
		p.secrets = append(p.secrets, scopedSecret{s, newIndex(slices.Clone(s.To))})
	}
	return p
}

// judge decides on a connection to d, as far as that can be done without a lookup.
func (p *policy) judge(d destination) decision {
	denyWhole, denyRequest := p.deny.find(d)
	whole, request := p.allow.find(d)
	var v decision
	switch {
	case denyWhole.rule != nil:
		return deniedBy(denyWhole.rule)
	case isLocalhost(d.host):
		return denied("localhost is not reached through the gate; use --host-port", "")
	case request.rule != nil && (whole.rule == nil || request.exact && !whole.exact):
		v = allowedBy(request)
		v.inspect = true
	case whole.rule != nil:
		v = allowedBy(whole)
		v.inspect = denyRequest.rule != nil || slices.ContainsFunc(p.secrets, func(s scopedSecret) bool { return s.mayGoTo(d) })
	default:
		return denied(reasonNoRule, d.rule())
	}
	return p.guardLiteral(d, v)
}

func (p *policy) guardLiteral(d destination, v decision) decision {
	if d.addr.IsValid() {
		if refusal := p.guard(d, d.addr, v.exact); refusal != nil {
			return refusal.decision
		}
	}
	return v
}

// rule returns the narrowest host rule for d.
func (d destination) rule() string {
	if d.port == portHTTPS {
		return strings.TrimSuffix(d.String(), ":443")
	}
	return d.String()
}

// directPorts returns the ports on which a name takes direct connections, or
// why there are none.
func (p *policy) directPorts(name string) ([]uint16, decision) {
	var named []uint16
	for host := range p.allow.hosts(destination{host: name}) {
		for _, port := range p.allow.ports[host] {
			if port == anyPort {
				named = append(named, portHTTPS, portHTTP, portSSH)
			} else {
				named = append(named, port)
			}
		}
	}
	var open []uint16
	v := p.judge(destination{host: name, port: portHTTPS})
	for _, port := range named {
		if len(open) == maxPortsPerName || slices.Contains(open, port) {
			continue
		}
		if v = p.judge(destination{host: name, port: port}); v.Allowed {
			open = append(open, port)
		}
	}
	return open, v
}
