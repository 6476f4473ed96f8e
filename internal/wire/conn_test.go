package wire

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func pair(t *testing.T) (host, guest *Conn) {
	a, b := net.Pipe()
	host, guest = Host(a), Guest(b)
	t.Cleanup(func() { _ = errors.Join(host.Close(), guest.Close()) })
	return host, guest
}

func TestMessagesKeepTheirBytes(t *testing.T) {
	host, guest := pair(t)
	sent := Message{Start: &Start{Argv: []string{"", "\xff\x00", strings.Repeat("x", 3*fixedWindow)}}}
	go func() { _ = host.Send(sent) }()
	if got, err := guest.Receive(); err != nil || !cmp.Equal(got, sent) {
		t.Errorf("the message changed: %v", err)
	}
}

func TestUnreadInputDoesNotDelayASignal(t *testing.T) {
	host, guest := pair(t)
	data := make([]byte, 3*fixedWindow)
	_, _ = rand.Read(data)
	if _, err := host.Channel(Stdin).Write(data[:fixedWindow]); err != nil {
		t.Fatal(err)
	}
	go func() {
		_, _ = host.Channel(Stdin).Write(data[fixedWindow:])
		_ = host.Channel(Stdin).CloseWrite()
	}()
	go func() { _ = host.Send(Message{Signal: Kill}) }()
	if m, err := guest.Receive(); m.Signal != Kill {
		t.Fatal(m, err)
	}
	if got, err := io.ReadAll(guest.Channel(Stdin)); err != nil || !bytes.Equal(got, data) {
		t.Errorf("read %d of %d bytes: %v", len(got), len(data), err)
	}
}

func TestLostPeerIsNotEndOfFile(t *testing.T) {
	host, guest := pair(t)
	_, _ = io.WriteString(guest.Channel(Stdout), "part")
	_ = guest.Close()
	if got, err := io.ReadAll(host.Channel(Stdout)); string(got) != "part" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("%q, %v", got, err)
	}
}

func TestClosedReaderFailsTheWriter(t *testing.T) {
	host, guest := pair(t)
	_ = host.Channel(Stdout).Close()
	if _, err := guest.Channel(Stdout).Write(make([]byte, 2*fixedWindow)); !errors.Is(err, io.ErrClosedPipe) {
		t.Error(err)
	}
}

func TestDeadlineInterruptsARead(t *testing.T) {
	host, _ := pair(t)
	_ = host.Channel(Stdout).SetDeadline(time.Now().Add(time.Millisecond))
	if _, err := host.Channel(Stdout).Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error(err)
	}
}

// The host side dials the port that it has the guest listen on, so the bytes
// cross the wire both ways.
func TestPortsCarryHalfClose(t *testing.T) {
	host, _ := pair(t)
	l, err := host.Listen(0)
	if err != nil {
		t.Fatal(err)
	}
	port := uint16(l.Addr().(*net.TCPAddr).Port)
	if _, err := host.Listen(port); err == nil || !strings.Contains(err.Error(), "bind") {
		t.Errorf("listening twice: %v", err)
	}
	go func() {
		if conn, err := l.Accept(); err == nil {
			request, _ := io.ReadAll(conn)
			_, _ = conn.Write(bytes.ToUpper(request))
			_ = conn.Close()
		}
	}()
	conn, err := host.Dial(port)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(conn, "ping")
	_ = conn.(*Stream).CloseWrite()
	if reply, err := io.ReadAll(conn); string(reply) != "PING" {
		t.Errorf("%q, %v", reply, err)
	}
}

type replay struct{ io.Reader }

func (replay) Write(p []byte) (int, error) { return len(p), nil }
func (replay) Close() error                { return nil }

func TestPeerCannotExceedItsWindow(t *testing.T) {
	frame := append([]byte{byte(frameData), 0, 0, 0, byte(Stdout), 0, 1, 0, 0}, make([]byte, 1<<16)...)
	host := Host(replay{bytes.NewReader(bytes.Repeat(frame, 2*fixedWindow>>16))})
	<-host.Done()
	if got, err := io.ReadAll(host.Channel(Stdout)); len(got) != fixedWindow || !strings.Contains(err.Error(), "window") {
		t.Errorf("held %d bytes: %v", len(got), err)
	}
}

// Whatever a guest sends, the host side ends with an error and serves nothing.
func FuzzHost(f *testing.F) {
	f.Add([]byte("exec format error\n"))
	f.Add([]byte("\x01\x00\x00\x00\x09\x00\x00\x00\x04dial\x02\x00\x00\x00\x09\x00\x00\x00\x02\x00\x16"))
	f.Add([]byte("\x02\x00\x00\x00\x04\x00\x00\x00\x03\xfe\xff\xff"))
	f.Fuzz(func(t *testing.T, input []byte) {
		host := Host(replay{bytes.NewReader(input)})
		for _, err := host.Receive(); err == nil; {
			_, err = host.Receive()
		}
		<-host.Done()
		if len(host.handlers) != 0 || host.err == nil {
			t.Errorf("handlers %v, error %v", host.handlers, host.err)
		}
	})
}
