package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// Stream is a two-way byte stream with half-close. It implements net.Conn.
type Stream struct {
	conn   *Conn
	id     uint32
	window int

	mu       sync.Mutex
	changed  sync.Cond
	unread   bytes.Buffer
	consumed int   // bytes read that the peer has not been credited for
	credit   int   // bytes that the peer has room for
	readErr  error // what Read returns once unread is empty
	writeErr error
	closed   bool

	readBy, writeBy deadline
}

type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func newStream(conn *Conn, id uint32, window int) *Stream {
	s := &Stream{conn: conn, id: id, window: window, credit: window}
	s.changed.L = &s.mu
	return s
}

func (s *Stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	for s.unread.Len() == 0 && s.readErr == nil && !s.readBy.passed() {
		s.changed.Wait()
	}
	if s.unread.Len() == 0 {
		defer s.mu.Unlock()
		if s.readErr != nil {
			return 0, s.readErr
		}
		return 0, os.ErrDeadlineExceeded
	}
	n, _ := s.unread.Read(p)
	s.consumed += n
	credit := 0
	if s.consumed >= s.window/4 {
		credit, s.consumed = s.consumed, 0
	}
	s.mu.Unlock()
	if credit > 0 {
		// If this fails the connection is ending, and a later Read says so.
		_ = s.conn.writeFrame(frameCredit, s.id, credit, nil)
	}
	return n, nil
}

func (s *Stream) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) {
		n, err := s.reserve(min(len(p)-written, maxPayload))
		if err == nil {
			err = s.conn.writeFrame(frameData, s.id, n, p[written:written+n])
		}
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

// reserve waits until the peer has room, and takes up to want bytes of it.
func (s *Stream) reserve(want int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writeErr == nil {
		if s.writeBy.passed() {
			return 0, os.ErrDeadlineExceeded
		}
		if n := min(want, s.credit); n > 0 {
			s.credit -= n
			return n, nil
		}
		s.changed.Wait()
	}
	return 0, s.writeErr
}

// Copy is io.Copy in pieces that fill a frame. It reads a pipe in one call
// where io.Copy would take four.
func Copy(dst io.Writer, src io.Reader) error {
	// The wrappers hide ReadFrom and WriteTo, which would ignore the buffer.
	_, err := io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, make([]byte, maxPayload))
	return err
}

// CloseWrite gives the peer end of file. Reading goes on.
func (s *Stream) CloseWrite() error {
	s.mu.Lock()
	if s.writeErr != nil {
		s.mu.Unlock()
		return nil
	}
	s.writeErr = net.ErrClosed
	s.changed.Broadcast()
	s.mu.Unlock()
	return s.conn.writeFrame(frameEnd, s.id, 0, nil)
}

// Close ends both directions. The peer still reads what was written.
func (s *Stream) Close() error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return nil
	}
	s.closed, s.readErr, s.writeErr = true, net.ErrClosed, net.ErrClosed
	s.unread = bytes.Buffer{}
	s.changed.Broadcast()
	s.mu.Unlock()
	s.conn.forget(s.id)
	return s.conn.writeFrame(frameReset, s.id, 0, nil)
}

func (s *Stream) receive(kind frameKind, length int, payload []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	switch kind {
	case frameData:
		if s.unread.Len()+s.consumed+length > s.window {
			return errors.New("the peer sent more than its window")
		}
		if s.readErr == nil {
			s.unread.Write(payload)
		}
	case frameCredit:
		s.credit += length
	case frameReset:
		s.writeErr = io.ErrClosedPipe
		fallthrough
	default:
		if s.readErr == nil {
			s.readErr = io.EOF
		}
	}
	return nil
}

func (s *Stream) broken(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readErr == nil {
		s.readErr = err
	}
	s.writeErr = err
	s.changed.Broadcast()
}

// SetDeadline implements net.Conn.
func (s *Stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

// SetReadDeadline implements net.Conn.
func (s *Stream) SetReadDeadline(t time.Time) error { return s.setDeadline(&s.readBy, t) }

// SetWriteDeadline implements net.Conn.
func (s *Stream) SetWriteDeadline(t time.Time) error { return s.setDeadline(&s.writeBy, t) }

func (s *Stream) setDeadline(d *deadline, t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{at: t}
	if !t.IsZero() {
		d.timer = time.AfterFunc(time.Until(t), func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.changed.Broadcast()
		})
	}
	return nil
}

// LocalAddr implements net.Conn. A stream stands for a loopback connection.
func (s *Stream) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// RemoteAddr implements net.Conn.
func (s *Stream) RemoteAddr() net.Addr { return s.LocalAddr() }
