package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
)

const (
	// signalGrace and timeoutGrace are how long a command has to end by itself.
	signalGrace  = 5 * time.Second
	timeoutGrace = 2 * time.Second
	// killWait is how long the guest has to confirm a kill, and a killed
	// command's output to be taken.
	killWait = 2 * time.Second
)

// GuestLostError says that the guest went away without a last word. The engine
// knows better why.
type GuestLostError struct {
	// Instructed says that it had been sent the command, which may have run.
	Instructed bool
	Err        error
}

func (e *GuestLostError) Error() string { return "the sandbox ended unexpectedly: " + e.Err.Error() }
func (e *GuestLostError) Unwrap() error { return e.Err }

// Start returns what to tell the guest, for the engine to complete. proxyURL
// is the proxy as the command reaches it. With passFiles, the caller's pipes
// and files go to the command as they are: see PassedFiles.
func (j *Job) Start(proxyURL string, passFiles bool) wire.Start {
	p := j.Plan
	start := wire.Start{
		Argv:    j.Argv,
		Trial:   j.Trial,
		Env:     slices.Concat(p.Env, p.ProxyEnv(proxyURL)),
		Dir:     p.Dir,
		Stdio:   j.routes(passFiles),
		Sealed:  p.Sealed,
		Sockets: p.Sockets,
		Limited: p.Policy.Memory > 0 || p.Policy.PIDs > 0,
	}
	for _, mount := range p.Mounts {
		if p.Sealed == "" || !Within(mount.Path, p.Sealed) {
			start.Mounts = append(start.Mounts, mount.Mount)
		}
	}
	return start
}

// Supervise has the guest run the command, and carries its streams, terminal,
// signals and timeout until it ends. If ctx ends first the command is killed
// and the cause is returned. After any error the engine must make sure itself
// that the sandbox is dead.
func (j *Job) Supervise(ctx context.Context, guest *wire.Conn, start wire.Start) (Outcome, error) {
	// Until the guest speaks, losing it means that the engine could not start.
	stop := context.AfterFunc(ctx, func() { _ = guest.Close() })
	hello, err := guest.Receive()
	if !stop() {
		return Outcome{}, context.Cause(ctx)
	} else if err != nil || !hello.Ready {
		return Outcome{}, &GuestLostError{Err: cmp.Or(err, errors.New("it did not greet"))}
	}
	j.Step("guest is ready")
	s := &supervisor{job: j, guest: guest, streams: j.openStreams(guest, &start)}
	defer s.streams.close()
	// A guest that never reads must not block the supervisor.
	go func() { _ = guest.Send(wire.Message{Start: &start}) }()

	exit, err := s.await(ctx)
	if s.cause != nil {
		err = s.cause
	} else if err != nil && s.killed {
		exit, err = &wire.Exit{Code: 128 + 9}, nil
		s.outcome.Unconfirmed = true
	}
	if exit != nil && s.started {
		err = errors.Join(err, s.drain(ctx))
	}
	switch {
	case err != nil:
		return s.outcome, err
	case exit.Failure != "":
		return s.outcome, hint.Wrap(errors.New(exit.Failure), exit.Hint)
	}
	s.outcome.Code, s.outcome.Problem, s.outcome.Limit, s.outcome.Attempts = exit.Code, exit.Problem, exit.Limit, exit.Attempts
	return s.outcome, nil
}

type supervisor struct {
	job     *Job
	guest   *wire.Conn
	streams *streams

	started, killed        bool
	cause                  error
	outcome                Outcome
	timeout, grace, giveUp <-chan time.Time
}

func (s *supervisor) await(ctx context.Context) (*wire.Exit, error) {
	messages, lost, stop := s.receive()
	defer close(stop)
	cancelled := ctx.Done()
	for {
		select {
		case m := <-messages:
			if m.Exit != nil {
				s.job.Step("command ended")
				return m.Exit, nil
			}
			s.handle(m)
		case err := <-lost:
			return nil, &GuestLostError{true, err}
		case sig := <-s.job.Signals:
			s.forward(sig)
		case <-s.timeout:
			s.outcome.TimedOut = true
			s.askToEnd(wire.Terminate, timeoutGrace)
		case <-s.grace:
			s.kill()
		case <-cancelled:
			cancelled, s.cause = nil, context.Cause(ctx)
			s.kill()
		case <-s.giveUp:
			return nil, &GuestLostError{true, errors.New("its first process does not answer")}
		}
	}
}

// receive turns the guest's messages into a channel, and records its events.
func (s *supervisor) receive() (<-chan wire.Message, <-chan error, chan<- struct{}) {
	messages, lost, stop := make(chan wire.Message), make(chan error, 1), make(chan struct{})
	go func() {
		for {
			m, err := s.guest.Receive()
			if err != nil {
				lost <- err
				return
			}
			if m.Event != nil {
				s.job.Record(*m.Event)
				continue
			}
			select {
			case messages <- m:
			case <-stop:
				return
			}
		}
	}()
	return messages, lost, stop
}

func (s *supervisor) handle(m wire.Message) {
	switch {
	case m.Started && !s.started:
		s.started, s.outcome.Group = true, m.Group
		s.job.Step("command started")
		if s.job.OnStart != nil {
			s.job.OnStart()
		}
		if limit := s.job.Plan.Policy.Timeout; limit > 0 {
			s.timeout = time.After(limit)
		}
		s.streams.start()
	case m.Stopped && s.streams.terminal.SuspendIfAsked():
		s.resize()
		s.signal(wire.Continue)
	}
}

func (s *supervisor) forward(sig os.Signal) {
	switch name := wire.SignalOf(sig); name {
	case wire.Resized:
		s.resize()
	case wire.Terminate, wire.Hangup:
		s.askToEnd(name, signalGrace)
	case wire.Kill:
		s.kill()
	default:
		s.signal(name)
	}
}

func (s *supervisor) resize() {
	if size := wire.Size(s.streams.terminal.Size()); size != (wire.Size{}) {
		_ = s.guest.Send(wire.Message{Resize: &size})
	}
}

// signal ignores errors: a lost guest shows up in await.
func (s *supervisor) signal(name wire.Signal) { _ = s.guest.Send(wire.Message{Signal: name}) }

func (s *supervisor) askToEnd(name wire.Signal, grace time.Duration) {
	s.signal(name)
	if s.grace == nil {
		s.grace = time.After(grace)
	}
}

func (s *supervisor) kill() {
	if !s.killed {
		s.killed, s.giveUp = true, time.After(killWait)
		go s.signal(wire.Kill)
	}
}

// drain waits until the command's last output is written. A reader that has
// stalled can hold up a command that ended by itself, but not one that was told to.
func (s *supervisor) drain(ctx context.Context) error {
	if s.job.Plan.View.Survivors {
		s.streams.endWhenQuiet()
	}
	var limit <-chan time.Time
	if s.killed || s.grace != nil {
		limit = time.After(killWait)
	}
	for {
		select {
		case err := <-s.streams.drained:
			if err != nil {
				return fmt.Errorf("pass on the command's output: %w", err)
			}
			return nil
		case sig := <-s.job.Signals:
			if wire.SignalOf(sig).Ends() {
				return nil
			}
		case <-limit:
			return nil
		case <-ctx.Done():
			if limit == nil {
				return context.Cause(ctx)
			}
			ctx = context.WithoutCancel(ctx)
		}
	}
}
