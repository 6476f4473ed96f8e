package network

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// A client is a connection from the sandbox, whose bytes can be looked at before they are read.
type client struct {
	net.Conn
	pending []byte // received and not yet read

	sending *atomic.Int64 // the gate's count for Drain
	sent    sync.Once
}

func (c *client) Read(p []byte) (int, error) {
	if len(c.pending) == 0 {
		return c.Conn.Read(p)
	}
	return copy(p, c.take(min(len(p), len(c.pending)))), nil
}

func (c *client) CloseWrite() error { return closeWrite(c.Conn) }

// doneSending notes that all the client had to say has been dealt with.
func (c *client) doneSending() { c.sent.Do(func() { c.sending.Add(-1) }) }

// fill waits until n bytes are pending. It grows the buffer as bytes arrive,
// so that announcing a long message costs nothing.
func (c *client) fill(n int) error {
	for len(c.pending) < n {
		if have := len(c.pending); have == cap(c.pending) {
			c.pending = slices.Grow(c.pending, max(have, 512))
		}
		got, err := c.Conn.Read(c.pending[len(c.pending):cap(c.pending)])
		if c.pending = c.pending[:len(c.pending)+got]; err != nil && len(c.pending) < n {
			return err
		}
	}
	return nil
}

// take removes n pending bytes.
func (c *client) take(n int) []byte {
	taken := c.pending[:n]
	if c.pending = c.pending[n:]; len(c.pending) == 0 {
		c.pending = nil
	}
	return taken
}

// next reads exactly n bytes.
func (c *client) next(n int) ([]byte, error) {
	if err := c.fill(n); err != nil {
		return nil, err
	}
	return c.take(n), nil
}

var errTooLong = errors.New("the request's head is too long")

// nextLine reads a line of at most limit bytes, with its line break.
func (c *client) nextLine(limit int) ([]byte, error) {
	for searched := 0; ; {
		if i := bytes.IndexByte(c.pending[searched:], '\n'); i >= 0 && searched+i < limit {
			return c.take(searched + i + 1), nil
		}
		if searched = len(c.pending); searched >= limit {
			return nil, errTooLong
		}
		if err := c.fill(searched + 1); err != nil {
			return nil, err
		}
	}
}

// nextHead reads lines, up to and with an empty one.
func (c *client) nextHead(limit int) ([]byte, error) {
	var head []byte
	for {
		line, err := c.nextLine(limit - len(head))
		if err != nil {
			return nil, err
		}
		if head = append(head, line...); string(line) == "\r\n" || string(line) == "\n" {
			return head, nil
		}
	}
}
