package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/e2e/lab"
)

// A Terminal is a real pty of 24 rows and 80 columns with a command in it.
type Terminal struct {
	*Process

	// Initial is the result of [Terminal.Modes] before the command started.
	Initial unix.Termios

	master, tty *os.File
	screen      output
	seen        int
}

// InTerminal starts the command in a new controlling terminal, which takes the streams that are not redirected.
func (m *Cmd) InTerminal() *Terminal {
	c := m.c
	c.Helper()
	master, tty, err := pty.Open()
	c.Must(err)
	c.Cleanup(func() { _, _ = master.Close(), tty.Close() })
	c.Must(c.own(tty.Name()))
	t := &Terminal{Process: &Process{cmd: m}, master: master, tty: tty}
	t.Resize(24, 80)
	t.Initial = t.Modes()
	go func() { _, _ = io.Copy(&t.screen, master) }()
	if m.Stdout == nil {
		m.Stdout = tty
	}
	m.Stdin, m.Stderr, m.SysProcAttr.Setctty = tty, tty, true
	t.Process = m.Start()
	return t
}

// Type presses keys.
func (t *Terminal) Type(keys string) *Terminal {
	t.cmd.c.Helper()
	_, err := t.master.WriteString(keys)
	t.cmd.c.Must(err)
	return t
}

// Expect waits for text to show after the text that was last expected.
func (t *Terminal) Expect(text string) *Terminal {
	t.cmd.c.Helper()
	t.cmd.c.Must(lab.Eventually(Patience/2, func() error {
		at := strings.Index(t.Screen()[t.seen:], text)
		if at < 0 {
			return fmt.Errorf("no %q after byte %d of %q", text, t.seen, t.Screen())
		}
		t.seen += at + len(text)
		return nil
	}))
	return t
}

// Screen is all that the terminal has shown.
func (t *Terminal) Screen() string { return t.screen.String() }

// Resize changes the window's size.
func (t *Terminal) Resize(rows, columns uint16) *Terminal {
	t.cmd.c.Helper()
	t.cmd.c.Must(pty.Setsize(t.master, &pty.Winsize{Rows: rows, Cols: columns}))
	return t
}

// Modes returns the terminal's settings.
func (t *Terminal) Modes() unix.Termios {
	t.cmd.c.Helper()
	modes, err := unix.IoctlGetTermios(int(t.master.Fd()), unix.TCGETS)
	t.cmd.c.Must(err)
	return *modes
}
