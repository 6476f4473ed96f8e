package network

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// A Backlog is a listener that can be waited on until it has handed out every
// connection that is made already. A client can connect, write and exit before
// Accept has returned. Only one goroutine may call Accept.
type Backlog struct {
	net.Listener
	accepted atomic.Int64
	flushed  atomic.Pointer[chan struct{}]
}

// Accept implements net.Listener.
func (b *Backlog) Accept() (net.Conn, error) {
	for {
		if flushed := b.flushed.Load(); flushed != nil && !hasWaiting(b.Listener.(*net.TCPListener)) && b.flushed.CompareAndSwap(flushed, nil) {
			close(*flushed)
		}
		conn, err := b.Listener.Accept()
		if tcp, ok := b.Listener.(*net.TCPListener); ok && errors.Is(err, os.ErrDeadlineExceeded) {
			_ = tcp.SetDeadline(time.Time{})
			continue
		}
		if err == nil {
			b.accepted.Add(1)
		}
		return conn, err
	}
}

// Flush waits, until end at most, for Accept to be called with no connection
// left. It returns how many were accepted in all.
func (b *Backlog) Flush(end time.Time) int64 {
	if tcp, ok := b.Listener.(*net.TCPListener); ok {
		flushed := make(chan struct{})
		b.flushed.Store(&flushed)
		if tcp.SetDeadline(time.Unix(1, 0)) == nil { // wakes Accept
			select {
			case <-flushed:
			case <-time.After(time.Until(end)):
			}
		}
	}
	return b.accepted.Load()
}
