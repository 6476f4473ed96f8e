//go:build unix

package network

import (
	"net"
	"testing"
	"time"
)

func TestFlushWaitsForConnectionsNotYetAccepted(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	backlog := &Backlog{Listener: l}
	for round := range int64(20) {
		for range 5 {
			conn, err := net.Dial("tcp", l.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			_ = conn.Close()
		}
		if round == 0 {
			go func() { _ = acceptEach(backlog, func(c net.Conn) { _ = c.Close() }) }()
		}
		if got := backlog.Flush(time.Now().Add(time.Minute)); got != 5*(round+1) {
			t.Fatalf("round %d: %d connections were accepted", round, got)
		}
	}
}
