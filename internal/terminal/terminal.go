// Package terminal joins the caller's terminal to a sandbox's private one, and
// escapes text on its way to either.
package terminal

import (
	"cmp"
	"io"
	"os"
	"sync"

	"golang.org/x/term"
)

// Terminal is the caller's terminal. A nil Terminal does nothing.
type Terminal struct {
	input  *os.File // nil if standard input is something else
	output *os.File
	// takesOutput says that the command has the screen to itself.
	takesOutput bool
	// OnRaw, if set, gets what Repair needs, each time the terminal is made raw.
	// It returns what to call once it is restored.
	OnRaw func(Modes) (restored func())

	mu       sync.Mutex
	restore  func() // set while the terminal is raw
	detached bool
	asked    bool // the user typed the suspend key
}

// Size is a terminal's size in characters.
type Size struct{ Rows, Cols uint16 }

// New takes the standard streams that are terminals, and nil for the others.
// It returns nil if none is.
func New(stdin, stdout, stderr *os.File) *Terminal {
	output := cmp.Or(stdout, stderr, stdin)
	if output == nil {
		return nil
	}
	return &Terminal{input: stdin, output: output, takesOutput: stdin != nil && stdout != nil}
}

// TakesOutput reports whether the terminal leaves newline translation to the
// sandbox's. It does not in a pipeline, where other programs print too.
func (t *Terminal) TakesOutput() bool { return t.takesOutput }

// Size returns the size, or zero if there is none.
func (t *Terminal) Size() Size {
	if t == nil {
		return Size{}
	}
	cols, rows, _ := term.GetSize(int(t.output.Fd()))
	return Size{uint16(rows), uint16(cols)}
}

// Write shows the sandbox's output.
func (t *Terminal) Write(p []byte) (int, error) { return t.output.Write(p) }

// Attach sends keystrokes to the sandbox, as they are typed, until Restore.
func (t *Terminal) Attach(sandbox io.Writer) {
	if t.input == nil {
		return
	}
	t.claim()
	go func() {
		keys := make([]byte, 4096)
		for {
			n, err := t.readKeys(keys)
			if err == nil {
				_, err = sandbox.Write(keys[:n])
			}
			if err != nil {
				return
			}
		}
	}()
}

// claim makes the terminal raw if this process is in the foreground, and
// reports whether it is raw.
func (t *Terminal) claim() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.restore == nil && !t.detached {
		t.restore = t.makeRaw()
	}
	return t.restore != nil
}

// release needs t.mu.
func (t *Terminal) release() {
	if t.restore != nil {
		t.restore()
		t.restore = nil
	}
}

// Restore puts the terminal back as it was, for good.
func (t *Terminal) Restore() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.detached = true
	t.release()
}

// SuspendIfAsked suspends this process as Ctrl-Z does, and returns true once it
// continues. It does so only if the user typed that key: a command that stops
// itself must not stop its own timeout.
func (t *Terminal) SuspendIfAsked() bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	asked := t.asked
	if asked {
		t.asked = false
		t.release()
		suspend()
	}
	t.mu.Unlock()
	if asked {
		t.claim()
	}
	return asked
}
