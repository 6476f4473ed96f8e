// Package guest is sbx inside the sandbox, where it is the first process. It
// checks the boundary, adds its own part of it, starts the command, passes on
// signals, and kills everything when the command ends or the host side dies.
package guest

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
)

// Main runs the guest on one of wire's transports, and returns its exit status.
func Main(transport string) int {
	host, err := connect(transport)
	if err != nil {
		fmt.Fprintln(os.Stderr, "guest:", err)
		return 1
	}
	_ = host.Send(wire.Message{Ready: true})
	// This overlaps with the host side's last preparations.
	hardening := harden()
	var start *wire.Start
	for start == nil {
		m, err := host.Receive()
		if err != nil || m.Signal == wire.Kill {
			return 1
		}
		start = m.Start
	}
	g := &guest{host: host, start: start}
	exit := wire.Exit{}
	if err = hardening; err == nil {
		exit, err = g.run()
	}
	if err != nil {
		exit.Failure, exit.Hint = err.Error(), hint.Of(err)
	}
	host.Drain()
	_ = host.Send(wire.Message{Exit: &exit})
	// Output may still be on its way; the host side hangs up once it has it all.
	<-host.Done()
	return 0
}

type guest struct {
	host  *wire.Conn
	start *wire.Start

	mu     sync.Mutex
	breach error // why the guest stopped the command
}

func (g *guest) run() (exit wire.Exit, err error) {
	watch, err := checkBoundary(g.start)
	if err != nil {
		return exit, err
	}
	closeGate, err := g.openGate()
	if err != nil {
		return exit, err
	}
	// Before Exit is sent, so that every event precedes it.
	defer closeGate()

	if g.start.Trial != nil {
		err = confined(g.start, func() error {
			exit.Attempts = attempt(g.start.Trial)
			return nil
		})
		return exit, err
	}
	cmd, err := startCommand(g.host, g.start)
	if cannot, ok := errors.AsType[*execError](err); ok {
		return wire.Exit{Code: cannot.code, Problem: cannot.Error()}, nil
	} else if err != nil {
		return exit, err
	}
	go watch(func(breach error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		cmd.signal(wire.Kill)
		g.breach = breach
	})
	_ = g.host.Send(wire.Message{Started: true, Group: cmd.group()})
	go g.obey(cmd)

	exit.Code = cmd.wait(func() { _ = g.host.Send(wire.Message{Stopped: true}) })
	exit.Limit = limitReached(g.start)
	g.mu.Lock()
	defer g.mu.Unlock()
	return exit, g.breach
}

func (g *guest) obey(cmd *command) {
	for {
		m, err := g.host.Receive()
		switch {
		case err != nil:
			cmd.signal(wire.Kill)
			return
		case m.Resize != nil:
			cmd.resize(*m.Resize)
		case m.Signal != "":
			cmd.signal(m.Signal)
		}
	}
}
