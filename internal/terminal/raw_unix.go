//go:build unix

package terminal

import (
	"bytes"
	"context"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	suspendKey = 0x1a // Ctrl-Z
	// tick is how soon sbx notices that it has come to the foreground.
	tick = 100 * time.Millisecond
)

// Is reports whether file is a terminal that a sandbox can be joined to.
func Is(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// makeRaw returns nil in the background, where touching the terminal would
// stop this process.
func (t *Terminal) makeRaw() (restore func()) {
	fd := int(t.input.Fd())
	own, _ := unix.Getpgid(0)
	if foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && int(int32(foreground)) != own {
		return nil
	}
	before, err := unix.IoctlGetTermios(fd, getModes)
	if err == nil {
		_, err = term.MakeRaw(fd)
	}
	if err != nil {
		return nil
	}
	if !t.takesOutput {
		_ = TranslateOutput(t.input, true)
	}
	restored := func() {}
	if raw, err := unix.IoctlGetTermios(fd, getModes); err == nil && t.OnRaw != nil {
		restored = t.OnRaw(Modes{Before: *before, Raw: *raw})
	}
	return func() {
		_ = unix.IoctlSetTermios(fd, setModes, before)
		restored()
	}
}

// Modes are a terminal's settings before sbx changed them, and after.
type Modes struct{ Before, Raw unix.Termios }

// Repair restores the terminal on standard error after sbx was killed, unless
// the shell has set it since.
func Repair(_ context.Context, modes Modes) error {
	fd := int(os.Stderr.Fd())
	if now, err := unix.IoctlGetTermios(fd, getModes); err == nil && *now == modes.Raw {
		return unix.IoctlSetTermios(fd, setModes, &modes.Before)
	}
	return nil
}

// TranslateOutput turns a terminal's newline translation on or off.
func TranslateOutput(file *os.File, on bool) error {
	modes, err := unix.IoctlGetTermios(int(file.Fd()), getModes)
	if err != nil {
		return err
	}
	if modes.Oflag &^= unix.OPOST; on {
		modes.Oflag |= unix.OPOST
	}
	return unix.IoctlSetTermios(int(file.Fd()), setModes, modes)
}

// readKeys never blocks for long in a read, which would take the first key
// meant for whatever runs after the sandbox.
func (t *Terminal) readKeys(keys []byte) (n int, err error) {
	ready := 0
	if t.claim() {
		var readable unix.FdSet
		readable.Set(int(t.input.Fd()))
		timeout := unix.NsecToTimeval(int64(tick))
		// select, because macOS cannot poll a terminal.
		ready, _ = unix.Select(int(t.input.Fd())+1, &readable, nil, nil, &timeout)
	} else {
		time.Sleep(tick)
	}
	t.mu.Lock()
	if t.detached {
		err = io.EOF
	}
	reading := err == nil && ready > 0 && t.restore != nil
	t.mu.Unlock()
	if !reading {
		return 0, err
	}
	n, err = t.input.Read(keys)
	if bytes.IndexByte(keys[:n], suspendKey) >= 0 {
		t.mu.Lock()
		t.asked = true
		t.mu.Unlock()
	}
	return n, err
}

// suspend stops the whole job, as the terminal would have. Another thread
// takes the signal, so this one waits for the stop to reach it.
func suspend() {
	_ = unix.Kill(0, unix.SIGTSTP)
	time.Sleep(tick)
}
