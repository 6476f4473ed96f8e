package e2e

import (
	"errors"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

// awaitRaw waits until sbx has taken the terminal, so that keys reach the sandbox's.
func awaitRaw(c *Case, term *Terminal) {
	c.Helper()
	c.Must(lab.Eventually(Patience, func() error {
		if term.Modes().Lflag&syscall.ISIG != 0 {
			return errors.New("the terminal is not raw")
		}
		return nil
	}))
}

func TestTerminalSizeKeysAndInterrupt(t *testing.T) {
	Each(t, func(c *Case) {
		c.Write("screen.py", `import os, signal, termios, tty
size = lambda: os.write(1, b"size %dx%d\n" % tuple(os.get_terminal_size()))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH, signal.SIGINT])
assert all(map(os.isatty, (0, 1, 2))) and open("/dev/tty")
size()
signal.sigwait([signal.SIGWINCH])
size()
signal.sigwait([signal.SIGINT])
os.write(1, b"interrupted\n")
print("line", input().upper())
cooked = termios.tcgetattr(0)
tty.setraw(0)
os.write(1, b"raw now")
keys = b"".join(os.read(0, 1) for _ in range(4))
termios.tcsetattr(0, termios.TCSANOW, cooked)
print("keys", keys.hex())
assert signal.SIGINT not in signal.sigpending(), "a second interrupt"
`)
		term := c.Sbx("run", "--", "python3", "screen.py").InTerminal().Expect("size 80x24\r\n")
		awaitRaw(c, term)
		term.Resize(50, 132).Expect("size 132x50")
		term.Type("\x03").Expect("interrupted")
		term.Type("abx\x7fc\r").Expect("line ABC")
		term.Expect("raw now").Type("\x03\x1a\r\x04").Expect("keys 031a0d04")
		term.Wait().OK()
	})
}

func TestTerminalSuspendAndResume(t *testing.T) {
	Each(t, func(c *Case) {
		term := c.Program("bash", "--norc", "-i").With("PS1=prompt> ").InTerminal().Expect("prompt> ")
		term.Type(`sbx run -- sh -c 'echo $((1+1))nd; read line; echo "got $line"; stty size; exit 5'` + "\r").Expect("2nd")
		awaitRaw(c, term)
		term.Type("\x1a").Expect("Stopped").Expect("prompt> ")
		term.Type("echo shell $((2+2))\r").Expect("shell 4").Expect("prompt> ")
		term.Resize(30, 100).Type("fg\r")
		awaitRaw(c, term)
		term.Type("back\r").Expect("got back").Expect("30 100").Expect("prompt> ")
		term.Type("exit\r").Wait().Exit(5)
	})
}

func TestTerminalIsRestored(t *testing.T) {
	Each(t, func(c *Case) {
		for _, end := range []struct {
			name, timeout string
			cause         func(*Terminal)
			status        int
		}{
			{"exit", "10m", func(term *Terminal) { term.Type("\n") }, 0},
			{"ctrl-c", "10m", func(term *Terminal) { term.Type("\x03") }, 130},
			{"terminated", "10m", func(term *Terminal) { term.Signal(syscall.SIGTERM) }, 143},
			{"killed", "10m", func(term *Terminal) { term.Signal(syscall.SIGKILL) }, 137},
			{"timeout", "1s", nil, 124},
		} {
			term := c.Script("stty -echo -icanon; echo ready; exec head -1", "--timeout", end.timeout).InTerminal().Expect("ready")
			if end.cause != nil {
				awaitRaw(c, term)
				end.cause(term)
			}
			r := term.Wait().Exit(end.status)
			if end.name == "killed" {
				c.NoLeftovers() // The janitor does it then.
			}
			r.Check(term.Modes() == term.Initial, "after %s, modes %+v and not %+v", end.name, term.Initial, term.Modes())
		}
	})
}

func TestTerminalLeavesAPipeExact(t *testing.T) {
	Each(t, func(c *Case) {
		var piped output
		cmd := c.Script(`test -t 0 && test -t 2 && ! test -t 1 && printf 'a\nb\r\n' && echo aside >&2`)
		cmd.Stdout = &piped
		cmd.InTerminal().Expect("aside").Wait().OK().Check(piped.String() == "a\nb\r\n", "exact bytes, not %q", piped.String())
	})
}

func TestTerminalTakesNoPushedKeys(t *testing.T) {
	Each(t, func(c *Case) {
		c.Write("push.py", `import fcntl, termios
for key in b"pushed\n":
    fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))
`)
		term := c.Program("sh", "-c", `sbx run -- python3 push.py; echo over; read next; echo "next is $next"`).InTerminal()
		term.Expect("Operation not permitted").Expect("over").Type("typed\r").Expect("next is typed").Wait().OK()
	})
}
