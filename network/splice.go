package network

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Splice copies both ways until both have ended, passes a half-close on, closes
// both connections, and returns the bytes copied.
func Splice(a, b net.Conn) (aToB, bToA int64) {
	return spliceWith(a, b, func() int64 { return pump(b, a) })
}

// spliceWith is Splice with the caller's own way to copy from a to b.
func spliceWith(a, b net.Conn, forward func() int64) (aToB, bToA int64) {
	var back sync.WaitGroup
	back.Go(func() { bToA = pump(a, b) })
	aToB = forward()
	back.Wait()
	_, _ = a.Close(), b.Close()
	return aToB, bToA
}

// Forward splices each connection of l to one from dial. It returns nil once l
// is closed; connections under way carry on.
func Forward(l net.Listener, dial func() (net.Conn, error)) error {
	return acceptEach(l, func(c net.Conn) {
		go func() {
			peer, err := dial()
			if err != nil {
				_ = c.Close()
				return
			}
			Splice(c, peer)
		}()
	})
}

func acceptEach(l net.Listener, handle func(net.Conn)) error {
	for {
		c, err := l.Accept()
		var passing interface{ Temporary() bool }
		switch {
		case err == nil:
			handle(c)
		case errors.Is(err, net.ErrClosed):
			return nil
		case errors.As(err, &passing) && passing.Temporary(): // out of descriptors, for one
			time.Sleep(10 * time.Millisecond)
		default:
			return err
		}
	}
}

// A quiet connection holds only a small buffer. One that fills it gets, for a
// burst, a kernel pipe (two descriptors and up to 1 MiB) or a larger buffer, of
// which the whole process has few.
const (
	quietBuffer = 2 << 10
	burstBuffer = 64 << 10
	burstLength = 100 * time.Millisecond

	maxPipes        = 32
	maxBurstBuffers = 256
)

var (
	pipesInUse, burstBuffersInUse atomic.Int32

	quietBuffers = sync.Pool{New: func() any { return new([quietBuffer]byte) }}
	burstBuffers = sync.Pool{New: func() any { return new([burstBuffer]byte) }}
)

// pump copies src to dst, and passes its end on.
func pump(dst, src net.Conn) (copied int64) {
	buffer := quietBuffers.Get().(*[quietBuffer]byte)
	defer quietBuffers.Put(buffer)
	for {
		n, readErr := src.Read(buffer[:])
		if n > 0 {
			written, err := dst.Write(buffer[:n])
			if copied += int64(written); err != nil {
				return copied // what dst sent before it broke is still to be read
			}
		}
		ended := errors.Is(readErr, io.EOF)
		if readErr != nil && !ended {
			_, _ = dst.Close(), src.Close()
			return copied
		}
		if n == quietBuffer && !ended {
			var more int64
			more, ended = burst(dst, src)
			copied += more
		}
		if ended {
			_ = closeWrite(dst)
			return copied
		}
	}
}

// burst copies at full speed for a while, and reports whether the stream has ended.
func burst(dst, src net.Conn) (copied int64, ended bool) {
	if !isSocket(src) { // only sockets are known to survive a deadline
		copied, _ = copyBuffered(dst, src)
		return copied, true
	}
	var inUse *atomic.Int32
	var run func(io.Writer, io.Reader) (int64, error)
	switch {
	case canSplice && isSocket(dst) && acquire(&pipesInUse, maxPipes):
		inUse, run = &pipesInUse, io.Copy
	case acquire(&burstBuffersInUse, maxBurstBuffers):
		inUse, run = &burstBuffersInUse, copyBuffered
	default:
		return 0, false
	}
	defer inUse.Add(-1)
	_ = src.SetReadDeadline(time.Now().Add(burstLength))
	copied, err := run(dst, src)
	_ = src.SetReadDeadline(time.Time{})
	return copied, !errors.Is(err, os.ErrDeadlineExceeded)
}

// canSplice is set where io.Copy between sockets stays in the kernel.
const canSplice = runtime.GOOS == "linux"

func copyBuffered(dst io.Writer, src io.Reader) (int64, error) {
	buffer := burstBuffers.Get().(*[burstBuffer]byte)
	defer burstBuffers.Put(buffer)
	// The wrappers hide ReadFrom and WriteTo, which would take a pipe.
	return io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, buffer[:])
}

func acquire(inUse *atomic.Int32, limit int32) bool {
	if inUse.Add(1) > limit {
		inUse.Add(-1)
		return false
	}
	return true
}

func isSocket(c net.Conn) bool {
	switch c.(type) {
	case *net.TCPConn, *net.UnixConn:
		return true
	}
	return false
}

// closeWrite tells c's peer that no more will come, by closing c if there is no other way.
func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
