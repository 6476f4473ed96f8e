package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience is how long a case waits for anything before it calls it a hang.
var Patience = 2 * time.Minute

// Run runs `sbx run ARGS`.
func (c *Case) Run(args ...string) Result {
	c.Helper()
	return c.Sbx(append([]string{"run"}, args...)...).Run()
}

// Sh runs `sbx run FLAGS -- sh -c SCRIPT`.
func (c *Case) Sh(script string, flags ...string) Result {
	c.Helper()
	return c.Script(script, flags...).Run()
}

// Host runs a shell script as the case's user outside any sandbox. Each of its commands must succeed.
func (c *Case) Host(script string) Result {
	c.Helper()
	return c.Program("sh", "-ec", script).Run().OK()
}

// Script prepares `sbx run FLAGS -- sh -c SCRIPT`.
func (c *Case) Script(script string, flags ...string) *Cmd {
	return c.Sbx(slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", script})...)
}

// Sbx prepares `sbx ARGS`. SBX_ENGINE selects the case's engine.
func (c *Case) Sbx(args ...string) *Cmd { return c.Program(sbxPath(), args...) }

// Program prepares any program, to run outside a sandbox as the case's user in its workspace.
func (c *Case) Program(name string, args ...string) *Cmd { return &Cmd{c.Command(name, args...), c} }

// A Cmd is a command that has not started. Output that is not redirected goes to the [Result].
type Cmd struct {
	*exec.Cmd
	c *Case
}

// Input sets the standard input.
func (m *Cmd) Input(text string) *Cmd { m.Stdin = strings.NewReader(text); return m }

// With adds NAME=VALUE variables.
func (m *Cmd) With(env ...string) *Cmd { m.Env = append(m.Env, env...); return m }

// In sets the current directory, given as for [Case.Path].
func (m *Cmd) In(dir string) *Cmd { m.Dir = m.c.Path(dir); return m }

// Run runs the command to its end.
func (m *Cmd) Run() Result {
	m.c.Helper()
	return m.Start().Wait()
}

// Start starts the command in the background. Unless it has an input, [Process.Send] feeds it.
func (m *Cmd) Start() *Process {
	m.c.Helper()
	p := &Process{cmd: m, done: make(chan struct{})}
	if m.Stdin == nil {
		var err error
		p.stdin, err = m.StdinPipe()
		m.c.Must(err)
	}
	if m.Stdout == nil {
		m.Stdout = &p.stdout
	}
	if m.Stderr == nil {
		m.Stderr = &p.stderr
	}
	m.WaitDelay = 10 * time.Second // for the pipes, which a leaked process would hold open
	m.c.Must(m.Cmd.Start())
	go func() {
		_ = m.Wait()
		close(p.done)
	}()
	m.c.Cleanup(func() {
		_ = m.Process.Kill()
		<-p.done
	})
	return p
}

// A Process is a started command. It is killed when the case ends.
type Process struct {
	cmd            *Cmd
	stdin          io.WriteCloser
	stdout, stderr output
	done           chan struct{}
}

// PID is the process's identifier.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Send writes to the standard input.
func (p *Process) Send(text string) *Process {
	p.cmd.c.Helper()
	_, err := io.WriteString(p.stdin, text)
	p.cmd.c.Must(err)
	return p
}

// Signal signals the process alone.
func (p *Process) Signal(signal os.Signal) *Process {
	p.cmd.c.Helper()
	p.cmd.c.Must(p.cmd.Process.Signal(signal))
	return p
}

// Output is the standard output and the standard error so far.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Await waits until either stream has shown text.
func (p *Process) Await(text string) *Process {
	p.cmd.c.Helper()
	deadline := time.After(Patience)
	for !strings.Contains(p.Output(), text) {
		select {
		case <-p.done:
			if !strings.Contains(p.Output(), text) {
				p.result().fail("it ended without printing %q", text)
			}
		case <-deadline:
			p.hangs(fmt.Sprintf("print %q", text))
		case <-time.After(10 * time.Millisecond):
		}
	}
	return p
}

// Wait closes the standard input and waits for the end.
func (p *Process) Wait() Result {
	p.cmd.c.Helper()
	if p.stdin != nil {
		_ = p.stdin.Close()
	}
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.hangs("end")
	}
	return p.result()
}

// hangs ends the case. SIGABRT makes a Go program show where it stands.
func (p *Process) hangs(awaited string) {
	p.cmd.c.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGABRT)
	time.Sleep(time.Second)
	p.cmd.c.Fatalf("%q does not %s:\n%.50000s", p.cmd.Args, awaited, p.Output())
}

func (p *Process) result() Result {
	return Result{
		Status: exitStatus(p.cmd.ProcessState), Stdout: p.stdout.String(), Stderr: p.stderr.String(),
		c: p.cmd.c, command: fmt.Sprintf("%q", p.cmd.Args),
	}
}

// output is a buffer that can be read while it is written.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
