package lab

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// resolver is the lab's DNS, laid out as on Ubuntu: a stub on loopback, and the
// upstream server named in a file under /run.
type resolver struct {
	mu      sync.Mutex
	freed   sync.Cond
	names   map[string]netip.Addr
	queries map[string]int
}

func newResolver(n *internet) (*resolver, error) {
	r := &resolver{names: map[string]netip.Addr{}, queries: map[string]int{}}
	r.freed.L = &r.mu
	listen := func(addr string) error {
		conn, err := net.ListenPacket("udp4", addr+":53")
		if err == nil {
			go r.serve(conn)
		}
		return err
	}
	return r, errors.Join(
		listen("127.0.0.53"),
		n.OnInternet(func() error { return listen(routerAddr) }),
		replaceFile("/etc/resolv.conf", "nameserver 127.0.0.53\n"),
		replaceFile("/run/systemd/resolve/resolv.conf", "nameserver "+routerAddr+"\n"),
		replaceFile("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 lab\n"),
	)
}

// Point makes the names resolve to addr until release is called. A name has one
// owner at a time, so Point waits until all of them are free.
func (r *resolver) Point(addr netip.Addr, names ...string) (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for slices.ContainsFunc(names, func(name string) bool { return r.names[name].IsValid() }) {
		r.freed.Wait()
	}
	for _, name := range names {
		r.names[name] = addr
		delete(r.queries, name)
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, name := range names {
			delete(r.names, name)
		}
		r.freed.Broadcast()
	}
}

// Queries counts the DNS queries for name, known or not, since it last got an owner.
func (r *resolver) Queries(name string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queries[name]
}

func (r *resolver) lookup(name string) (netip.Addr, bool) {
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queries[name]++
	addr, ok := r.names[name]
	return addr, ok
}

func (r *resolver) serve(conn net.PacketConn) {
	packet := make([]byte, 4096)
	for {
		n, from, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 {
			continue
		}
		if reply, err := r.answer(&query).Pack(); err == nil {
			_, _ = conn.WriteTo(reply, from)
		}
	}
}

func (r *resolver) answer(query *dnsmessage.Message) *dnsmessage.Message {
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true},
		Questions: query.Questions,
	}
	question := query.Questions[0]
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}
	switch addr, known := r.lookup(question.Name.String()); {
	case !known:
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA && addr.Is4():
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}}}
	case question.Type == dnsmessage.TypeAAAA && addr.Is6():
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}}}
	}
	return reply
}
