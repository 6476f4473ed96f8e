// Package wire is the one protocol between sbx's host side and the guest or a
// containerised gate. One byte stream carries control messages and any number
// of flow-controlled streams, so a command that stops reading its input never
// delays a signal.
package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbx-run/sbx/network"
)

// A frame is a kind, a stream number and a length, then that many bytes.
type frameKind byte

const (
	frameOpen   frameKind = iota + 1 // the payload is the stream's label
	frameData                        // the payload is data
	frameCredit                      // no payload: the length is how much more the peer may send
	frameEnd                         // the sender will write no more
	frameReset                       // the sender will neither read nor write
)

const (
	headerSize = 9
	maxPayload = 128 << 10
	maxStreams = 2048

	// Windows bound the memory that a peer can make this side hold.
	fixedWindow  = 2 << 20
	openedWindow = 256 << 10
)

// Channel names a stream that both ends have from the start.
type Channel uint32

// The standard streams are numbered like their descriptors.
const (
	Stdin Channel = iota
	Stdout
	Stderr
	Terminal
	control
	firstOpened = 8
)

// Conn is one end of the protocol.
type Conn struct {
	transport io.ReadWriteCloser
	fixed     [control + 1]*Stream
	done      chan struct{}
	relayed   atomic.Int64 // connections of relays for which a stream was opened

	writeMu sync.Mutex
	frame   []byte

	sendMu  sync.Mutex
	sending *bufio.Writer
	encoder *gob.Encoder
	decoder *gob.Decoder

	mu       sync.Mutex
	streams  map[uint32]*Stream
	nextID   uint32
	handlers map[string]func(*Stream)
	relays   []*network.Backlog
	err      error
}

// Host returns the host side's end. The Conn owns the transport.
func Host(transport io.ReadWriteCloser) *Conn {
	c := newConn(transport, firstOpened)
	go c.readFrames()
	return c
}

// Guest returns the end inside a sandbox or proxy container. It serves the
// host side's Listen and Dial.
func Guest(transport io.ReadWriteCloser) *Conn {
	c := newConn(transport, firstOpened+1)
	c.handlers[listenLabel] = c.serveListen
	c.handlers[dialLabel] = serveDial
	go c.readFrames()
	return c
}

func newConn(transport io.ReadWriteCloser, firstID uint32) *Conn {
	c := &Conn{
		transport: transport,
		done:      make(chan struct{}),
		streams:   map[uint32]*Stream{},
		handlers:  map[string]func(*Stream){},
		nextID:    firstID,
	}
	for id := range uint32(len(c.fixed)) {
		c.fixed[id] = newStream(c, id, fixedWindow)
		c.streams[id] = c.fixed[id]
	}
	c.sending = bufio.NewWriter(c.fixed[control])
	c.encoder = gob.NewEncoder(c.sending)
	c.decoder = gob.NewDecoder(c.fixed[control])
	return c
}

// Channel returns a standard stream.
func (c *Conn) Channel(ch Channel) *Stream { return c.fixed[ch] }

// Send delivers a control message. It is safe for concurrent use.
func (c *Conn) Send(m Message) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	if err := c.encoder.Encode(m); err != nil {
		return err
	}
	return c.sending.Flush()
}

// Receive waits for a control message. Only one goroutine may call it.
// Messages that arrived before the connection ended are still delivered.
func (c *Conn) Receive() (Message, error) {
	var m Message
	err := c.decoder.Decode(&m)
	return m, err
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// DrainLimit is how long connections have to finish once the command has ended.
const DrainLimit = time.Second

// Drain waits for forwarded connections to finish, so that what a command sent
// just before it ended still arrives.
func (c *Conn) Drain() {
	end := time.Now().Add(DrainLimit)
	c.mu.Lock()
	relays := c.relays
	c.mu.Unlock()
	var accepted int64
	for _, relay := range relays {
		accepted += relay.Flush(end)
	}
	for accepted > 0 && (c.relayed.Load() < accepted || c.hasOpenedStreams()) && time.Now().Before(end) {
		time.Sleep(time.Millisecond)
	}
}

func (c *Conn) hasOpenedStreams() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.streams {
		if id >= firstOpened {
			return true
		}
	}
	return false
}

// Close ends the connection and every stream on it.
func (c *Conn) Close() error {
	c.fail(net.ErrClosed)
	return nil
}

func (c *Conn) fail(err error) {
	c.mu.Lock()
	streams := c.streams
	first := c.err == nil
	if first {
		c.err, c.streams = err, nil
	}
	c.mu.Unlock()
	if !first {
		return
	}
	_ = c.transport.Close()
	for _, s := range streams {
		s.broken(err)
	}
	close(c.done)
}

// Handle has serve answer, on a goroutine each, the streams that the peer opens with label.
func (c *Conn) Handle(label string, serve func(*Stream)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handlers[label] = serve
}

// Open starts a stream that the peer's handler for label will serve.
func (c *Conn) Open(label string) (*Stream, error) {
	c.mu.Lock()
	id := c.nextID
	c.nextID += 2
	s, err := c.addStream(id)
	c.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return s, c.writeFrame(frameOpen, id, len(label), []byte(label))
}

// addStream needs c.mu.
func (c *Conn) addStream(id uint32) (*Stream, error) {
	switch {
	case c.err != nil:
		return nil, c.err
	case len(c.streams) >= maxStreams:
		return nil, fmt.Errorf("more than %d forwarded connections at once", maxStreams)
	case c.streams[id] != nil:
		return nil, fmt.Errorf("stream %d is already open", id)
	}
	c.streams[id] = newStream(c, id, openedWindow)
	return c.streams[id], nil
}

func (c *Conn) forget(id uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.streams, id)
}

func (c *Conn) writeFrame(kind frameKind, id uint32, length int, payload []byte) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.frame = append(c.frame[:0], byte(kind))
	c.frame = binary.BigEndian.AppendUint32(c.frame, id)
	c.frame = binary.BigEndian.AppendUint32(c.frame, uint32(length))
	c.frame = append(c.frame, payload...)
	_, err := c.transport.Write(c.frame)
	return err
}

// readFrames never writes and never waits for a stream's reader, so the two
// ends cannot deadlock.
func (c *Conn) readFrames() {
	in := bufio.NewReaderSize(c.transport, 2*maxPayload)
	for {
		if err := c.readFrame(in); err != nil {
			if errors.Is(err, io.EOF) {
				// A stream ends cleanly only by its own frameEnd.
				err = io.ErrUnexpectedEOF
			}
			c.fail(err)
			return
		}
	}
}

func (c *Conn) readFrame(in *bufio.Reader) error {
	header, err := next(in, headerSize)
	if err != nil {
		return err
	}
	kind, id, length := frameKind(header[0]), binary.BigEndian.Uint32(header[1:]), binary.BigEndian.Uint32(header[5:])
	if kind < frameOpen || kind > frameReset || length > fixedWindow || kind != frameCredit && length > maxPayload {
		text, _ := in.Peek(in.Buffered())
		return fmt.Errorf("not the sbx protocol: %.200q", string(header)+string(text))
	}
	var payload []byte
	if kind != frameCredit {
		if payload, err = next(in, int(length)); err != nil {
			return err
		}
	}
	if kind == frameOpen {
		c.accept(id, string(payload))
		return nil
	}
	c.mu.Lock()
	s := c.streams[id]
	c.mu.Unlock()
	if s == nil {
		return nil // closed here while the frame was on its way
	}
	return s.receive(kind, int(length), payload)
}

// next returns n bytes that stay valid until in is read again.
func next(in *bufio.Reader, n int) ([]byte, error) {
	data, err := in.Peek(n)
	if err == nil {
		_, err = in.Discard(n)
	}
	return data, err
}

func (c *Conn) accept(id uint32, label string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if handle := c.handlers[label]; handle != nil {
		if s, err := c.addStream(id); err == nil {
			go handle(s)
			return
		}
	}
	go func() { _ = c.writeFrame(frameReset, id, 0, nil) }()
}
