package network

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// answerLifetime, in seconds, is short because a name that falls out of use loses its listeners.
	answerLifetime = 5
	// A resolver asks for A and AAAA within pairWindow, and that is one lookup.
	pairWindow = time.Second
	maxPaired  = 256
)

// ServeDNS answers lookups on c. An allowed name gets a made-up loopback address,
// on which listen is asked to listen; any other gets NXDOMAIN. No query is passed
// on. ServeDNS closes c, and returns nil once c or the gate is closed.
func (g *Gate) ServeDNS(c net.PacketConn, listen ListenFunc) error {
	release, ok := g.hold(c)
	if !ok {
		return nil
	}
	defer release()
	s := newStub(g, listen)
	defer s.sites.close()
	for packet := make([]byte, 1500); ; {
		n, from, err := c.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		if response := s.respond(packet[:n]); response != nil {
			_, _ = c.WriteTo(response, from) // the client asks again
		}
	}
}

// A stub is the state of one ServeDNS.
type stub struct {
	gate    *Gate
	sites   sites
	refused map[string]refusedLookup
}

type refusedLookup struct {
	kind dnsmessage.Type
	when time.Time
}

func newStub(g *Gate, listen ListenFunc) *stub {
	return &stub{g, sites{gate: g, listen: listen, byName: map[string]*site{}}, map[string]refusedLookup{}}
}

// respond returns the response to a packet, or nil if it deserves none.
func (s *stub) respond(packet []byte) []byte {
	var parser dnsmessage.Parser
	query, err := parser.Start(packet)
	if err != nil || query.Response {
		return nil
	}
	response := dnsmessage.Message{Header: dnsmessage.Header{
		ID: query.ID, OpCode: query.OpCode, RecursionDesired: query.RecursionDesired,
		Response: true, Authoritative: true, RecursionAvailable: true,
	}}
	switch q, err := parser.Question(); {
	case err != nil:
		response.RCode = dnsmessage.RCodeFormatError
	case query.OpCode != 0 || q.Class != dnsmessage.ClassINET:
		response.Questions, response.RCode = []dnsmessage.Question{q}, dnsmessage.RCodeNotImplemented
	default:
		var answer dnsmessage.ResourceBody
		response.Questions = []dnsmessage.Question{q}
		if answer, response.RCode = s.answer(q); answer != nil {
			header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: answerLifetime}
			response.Answers = []dnsmessage.Resource{{Header: header, Body: answer}}
		}
	}
	packed, _ := response.Pack() // nil if the name cannot be written back
	return packed
}

func (s *stub) answer(q dnsmessage.Question) (dnsmessage.ResourceBody, dnsmessage.RCode) {
	name, err := parseName(q.Name.String())
	switch {
	case err != nil:
		s.recordOnce(q, malformedEvent(protocolDNS, strings.TrimSuffix(q.Name.String(), "."), err))
		return nil, dnsmessage.RCodeNameError
	case isLocalhost(name) && q.Type == dnsmessage.TypeA:
		return &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}, dnsmessage.RCodeSuccess
	case isLocalhost(name) && q.Type == dnsmessage.TypeAAAA:
		return &dnsmessage.AAAAResource{AAAA: netip.IPv6Loopback().As16()}, dnsmessage.RCodeSuccess
	case isLocalhost(name):
		return nil, dnsmessage.RCodeSuccess
	case s.isRoutine(name, q.Type):
		return nil, dnsmessage.RCodeNameError
	}
	ports, v := s.gate.directPorts(name)
	if len(ports) == 0 {
		s.recordOnce(q, newEvent(protocolDNS, destination{host: name}, v))
		return nil, dnsmessage.RCodeNameError
	}
	if q.Type != dnsmessage.TypeA {
		return nil, dnsmessage.RCodeSuccess
	}
	addr, err := s.sites.open(name, ports)
	if err != nil {
		s.gate.record(newEvent(protocolDNS, destination{host: name}, denied(clip("cannot take direct connections: "+err.Error()), "")))
		return nil, dnsmessage.RCodeServerFailure
	}
	return &dnsmessage.AResource{A: addr.As4()}, dnsmessage.RCodeSuccess
}

// isRoutine reports whether clients make this lookup in passing, so that its
// failure is no denial. Servers ask for the name of every peer, and apt asks for
// _http._tcp.HOST before it connects to a mirror, or to a proxy with a bare name.
func (s *stub) isRoutine(name string, kind dnsmessage.Type) bool {
	if kind == dnsmessage.TypePTR {
		return isSubdomain(name, "arpa")
	}
	_, host, isService := strings.Cut(name, "._tcp.")
	if kind != dnsmessage.TypeSRV || !isService {
		return false
	}
	ports, _ := s.gate.directPorts(host)
	return len(ports) > 0 || !strings.Contains(host, ".")
}

func (s *stub) recordOnce(q dnsmessage.Question, e Event) {
	if last, ok := s.refused[e.Host]; ok && last.kind != q.Type && e.Time.Sub(last.when) < pairWindow {
		delete(s.refused, e.Host)
		return
	}
	if len(s.refused) >= maxPaired {
		clear(s.refused)
	}
	s.refused[e.Host] = refusedLookup{q.Type, e.Time}
	s.gate.record(e)
}
