package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"sync"

	"github.com/sbx-run/sbx/network"
)

// A stream with one of these labels starts with a port number. Streams for
// accepted connections are labelled with the listener's port.
const (
	listenLabel = "listen"
	dialLabel   = "dial"
)

// Dial connects to a port on the guest's loopback.
func (c *Conn) Dial(port uint16) (net.Conn, error) {
	return c.openPort(dialLabel, port)
}

func (c *Conn) openPort(label string, port uint16) (*Stream, error) {
	s, err := c.Open(label)
	if err == nil {
		err = binary.Write(s, binary.BigEndian, port)
	}
	return s, err
}

func serveDial(s *Stream) {
	defer s.Close()
	var port uint16
	if binary.Read(s, binary.BigEndian, &port) != nil {
		return
	}
	if conn, err := DialLoopback(port); err == nil {
		network.Splice(s, conn)
	}
}

func loopbacks(port uint16) (v4, v6 *net.TCPAddr) {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)),
		net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.IPv6Loopback(), port))
}

// DialLoopback connects to this machine's port on 127.0.0.1, or else on ::1.
func DialLoopback(port uint16) (net.Conn, error) {
	v4, v6 := loopbacks(port)
	conn, err := net.DialTCP("tcp", nil, v4)
	if err == nil {
		return conn, nil
	}
	if conn, err6 := net.DialTCP("tcp", nil, v6); err6 == nil {
		return conn, nil
	}
	return nil, err
}

// Listen listens on a port of the guest's loopback, for as long as the
// connection lasts. Port 0 picks a free one, which Addr reports.
func (c *Conn) Listen(port uint16) (net.Listener, error) {
	s, err := c.openPort(listenLabel, port)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	reply, err := io.ReadAll(io.LimitReader(s, 1024))
	if err != nil {
		return nil, err
	}
	bound, err := strconv.ParseUint(string(reply), 10, 16)
	if err != nil {
		return nil, errors.New(string(reply))
	}
	l := &listener{conn: c, accepted: make(chan *Stream), closed: make(chan struct{})}
	l.addr, _ = loopbacks(uint16(bound))
	c.Handle(string(reply), l.deliver)
	return l, nil
}

// serveListen answers with the bound port, or with why there is none.
func (c *Conn) serveListen(s *Stream) {
	defer s.Close()
	var port uint16
	if binary.Read(s, binary.BigEndian, &port) != nil {
		return
	}
	v4, v6 := loopbacks(port)
	l, err := net.ListenTCP("tcp", v4)
	if err != nil {
		_, _ = io.WriteString(s, err.Error())
		return
	}
	v6.Port = l.Addr().(*net.TCPAddr).Port
	label := strconv.Itoa(v6.Port)
	c.relay(l, label)
	// Clients take "localhost" to mean either, but not every sandbox has IPv6.
	if l, err := net.ListenTCP("tcp", v6); err == nil {
		c.relay(l, label)
	}
	_, _ = io.WriteString(s, label)
}

func (c *Conn) relay(l net.Listener, label string) {
	backlog := &network.Backlog{Listener: l}
	c.mu.Lock()
	c.relays = append(c.relays, backlog)
	c.mu.Unlock()
	go func() {
		_ = network.Forward(backlog, func() (net.Conn, error) {
			defer c.relayed.Add(1)
			return c.Open(label)
		})
	}()
	go func() {
		<-c.done
		_ = l.Close()
	}()
}

type listener struct {
	conn     *Conn
	addr     *net.TCPAddr
	accepted chan *Stream
	closed   chan struct{}
	once     sync.Once
}

func (l *listener) deliver(s *Stream) {
	select {
	case l.accepted <- s:
	case <-l.closed:
		_ = s.Close()
	case <-l.conn.done:
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case s := <-l.accepted:
		return s, nil
	case <-l.closed:
	case <-l.conn.done:
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }
