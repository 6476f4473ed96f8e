package network

import (
	"net"
	"sync"
	"time"
)

const (
	fullRecord = 16 << 10
	// frameTail is the most that is left of a full HTTP/2 frame after one full record.
	frameTail = 64
	// batchWait is how long a batch waits if no record ends it.
	batchWait = time.Millisecond
)

// A batchingConn goes under a TLS connection, and sends the records of a large
// response several at a time. crypto/tls makes a system call for each, and each
// wakes the peer.
type batchingConn struct {
	net.Conn

	mu    sync.Mutex
	held  []byte // a burst buffer, or nil
	timer *time.Timer
	err   error
}

func (c *batchingConn) Write(record []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.held)+len(record) > burstBuffer {
		c.send()
	}
	switch {
	case c.err != nil:
		return 0, c.err
	case c.held != nil:
	case len(record) < fullRecord:
		return c.Conn.Write(record)
	default:
		c.held, c.timer = bufferPool{}.Get()[:0], time.AfterFunc(batchWait, c.flush)
	}
	if c.held = append(c.held, record...); len(record) > frameTail && len(record) < fullRecord {
		c.send()
	}
	return len(record), c.err
}

// SetWriteDeadline first sends what was written before. crypto/tls sets one as it closes.
func (c *batchingConn) SetWriteDeadline(t time.Time) error {
	c.flush()
	return c.Conn.SetWriteDeadline(t)
}

func (c *batchingConn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.send()
}

// send needs c.mu.
func (c *batchingConn) send() {
	if c.held != nil {
		c.timer.Stop()
		_, c.err = c.Conn.Write(c.held)
		bufferPool{}.Put(c.held[:burstBuffer])
		c.held = nil
	}
}
