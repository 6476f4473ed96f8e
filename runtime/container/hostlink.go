package container

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/network"
)

// A proxy container asks the host side for what only the host's own network
// can do. A sandbox's connection does not serve these.
const (
	lookupLabel    = "host-lookup"
	connectLabel   = "host-connect"
	addressesLabel = "host-addresses"

	hostRequestWait = 30 * time.Second
)

// hostAnswer is followed, after a connection was made, by its bytes.
type hostAnswer struct {
	Addrs    []netip.Addr
	NotFound bool
	Error    string
}

// send writes a value so that receive can read it, and no byte more.
func send(w io.Writer, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...))
	}
	return err
}

func receive(r io.Reader, into any) error {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(r, text); err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func serveHostRequests(proxy *wire.Conn) {
	serve := func(label string, do func(ctx context.Context, s *wire.Stream, target string) error) {
		proxy.Handle(label, func(s *wire.Stream) {
			defer s.Close()
			ctx, cancel := context.WithTimeout(context.Background(), hostRequestWait)
			defer cancel()
			var target string
			if receive(s, &target) != nil {
				return
			}
			if err := do(ctx, s, target); err != nil {
				dnsErr, ok := errors.AsType[*net.DNSError](err)
				_ = send(s, hostAnswer{Error: err.Error(), NotFound: ok && dnsErr.IsNotFound})
			}
		})
	}
	serve(lookupLabel, func(ctx context.Context, s *wire.Stream, name string) error {
		addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		if err != nil {
			return err
		}
		return send(s, hostAnswer{Addrs: addrs[:min(len(addrs), 256)]})
	})
	serve(addressesLabel, func(_ context.Context, s *wire.Stream, _ string) error {
		addrs, err := network.HostAddrs()
		if err != nil {
			return err
		}
		return send(s, hostAnswer{Addrs: addrs[:min(len(addrs), 1024)]}) // what a message holds
	})
	serve(connectLabel, func(ctx context.Context, s *wire.Stream, address string) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			_ = send(s, hostAnswer{}) // if the stream is gone, Splice ends at once
			network.Splice(s, conn)
		}
		return err
	})
}

// hostLink is the resolver and the dialer of a gate in a container.
type hostLink struct {
	host      *wire.Conn
	hostAddrs []netip.Addr
}

func (h hostLink) ask(ctx context.Context, label, target string) (*wire.Stream, hostAnswer, error) {
	var answer hostAnswer
	s, err := h.host.Open(label)
	if err != nil {
		return nil, answer, err
	}
	answered := context.AfterFunc(ctx, func() { _ = s.Close() })
	if err = send(s, target); err == nil {
		err = receive(s, &answer)
	}
	switch {
	case !answered():
		err = ctx.Err()
	case answer.NotFound:
		err = &net.DNSError{Name: target, Err: "no such host", IsNotFound: true}
	case answer.Error != "":
		err = errors.New(answer.Error)
	}
	if err != nil {
		_ = s.Close()
		return nil, answer, err
	}
	return s, answer, nil
}

// LookupNetIP resolves as the host does, with its hosts file and its VPN's servers.
func (h hostLink) LookupNetIP(ctx context.Context, _, name string) ([]netip.Addr, error) {
	s, answer, err := h.ask(ctx, lookupLabel, name)
	if err == nil {
		_ = s.Close()
	}
	return answer.Addrs, err
}

// currentHostAddrs is for the addresses that the host gains during a run.
func (h hostLink) currentHostAddrs() []netip.Addr {
	ctx, cancel := context.WithTimeout(context.Background(), hostRequestWait)
	defer cancel()
	s, answer, err := h.ask(ctx, addressesLabel, "")
	if err == nil {
		_ = s.Close()
	}
	return answer.Addrs
}

// DialContext connects from the container where that means the same as from the host.
func (h hostLink) DialContext(ctx context.Context, kind, address string) (net.Conn, error) {
	if h.sameFromHere(address) {
		return (&net.Dialer{KeepAlive: -1}).DialContext(ctx, kind, address)
	}
	s, _, err := h.ask(ctx, connectLabel, address)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// sameFromHere holds for public IPv4 addresses. The container has a loopback of
// its own, no IPv6, and no way into the host's other container networks.
func (h hostLink) sameFromHere(address string) bool {
	target, err := netip.ParseAddrPort(address)
	addr := target.Addr().Unmap()
	return err == nil && addr.Is4() && addr.IsGlobalUnicast() && !addr.IsPrivate() && !slices.Contains(h.hostAddrs, addr)
}

// answerLookups gives the user's own proxy the host's IPv4 answers.
func answerLookups(queries net.PacketConn, resolver network.Resolver) {
	for {
		packet := make([]byte, 1500)
		n, from, err := queries.ReadFrom(packet)
		if err != nil {
			return
		}
		var m dnsmessage.Message
		if m.Unpack(packet[:n]) != nil || len(m.Questions) != 1 {
			continue
		}
		go func() {
			if answer, err := answerLookup(m, resolver).Pack(); err == nil {
				_, _ = queries.WriteTo(answer, from) // the client asks again
			}
		}()
	}
}

func answerLookup(query dnsmessage.Message, resolver network.Resolver) *dnsmessage.Message {
	const maxAnswers = 16 // fits in 512 bytes
	q := query.Questions[0]
	m := &dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, RecursionAvailable: true}, Questions: query.Questions}
	addrs, err := resolver.LookupNetIP(context.Background(), "ip", strings.TrimSuffix(q.Name.String(), "."))
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound {
		m.RCode = dnsmessage.RCodeNameError
	} else if err != nil {
		m.RCode = dnsmessage.RCodeServerFailure
	}
	for _, addr := range addrs {
		if addr = addr.Unmap(); addr.Is4() && q.Type == dnsmessage.TypeA && len(m.Answers) < maxAnswers {
			header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		}
	}
	return m
}
