// Package sandbox runs commands that nobody has vetted, with one policy on
// every engine. The sbx command is a client of it.
//
// A program that uses it calls [Main] first. It then makes a [Sandbox] for a
// workspace, and runs any number of commands in it, from any goroutine. The
// package does not exit, print, or handle signals, and runs nothing unconfined:
// what cannot be enforced is an error.
package sandbox

import (
	"errors"
	"fmt"
	"io"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// Config describes a sandbox. The zero Config is the default boundary around
// the current directory.
type Config struct {
	// Workspace is the one directory that commands may write.
	Workspace string
	// Engine is "native", "docker" or "podman". The default, "auto", takes the
	// first of those that can enforce the policy here.
	Engine string
	Policy profiles.Policy

	// Protect lists the program's own files that commands must not change, such
	// as a log, and Conceal those that they must not read either.
	Protect, Conceal []string

	// Notices takes what a person should see: an image's download, or what the
	// janitor did after the program was killed.
	Notices io.Writer
	// Debug is told of each step of a run, from any goroutine.
	Debug func(step string)
	// Once says that only one command will run, so nothing is kept ready for another.
	Once bool
}

// Sandbox runs commands in one workspace. It is safe for concurrent use.
type Sandbox struct {
	config  Config
	roots   profiles.Roots
	engines []runtime.Engine

	mu      sync.Mutex
	current snapshot
	closed  bool
	running sync.WaitGroup
}

// ErrClosed is what a closed Sandbox returns.
var ErrClosed = errors.New("the sandbox is closed")

// UnsupportedError says that sbx has no native engine for this operating system.
type UnsupportedError struct{ OS string }

func (e *UnsupportedError) Error() string { return "sbx has no native engine for " + e.OS }

// Hint returns the next step that an error from this package suggests, or "".
func Hint(err error) string { return hint.Of(err) }

// New checks the configuration. It starts nothing: [Sandbox.Probe] tells
// whether an engine works here.
func New(config Config) (*Sandbox, error) {
	if !mainCalled.Load() {
		return nil, errors.New("sandbox.Main must be called first in main")
	}
	s := &Sandbox{config: config}
	s.config.Protect, s.config.Conceal = slices.Clone(config.Protect), slices.Clone(config.Conceal)
	if config.Notices == nil {
		s.config.Notices = io.Discard
	}
	var err error
	if s.engines, err = chooseEngines(config.Engine, nativeEngine(), s.containerEngines()...); err != nil {
		return nil, err
	}
	if s.roots.Workspace, s.roots.Home, err = runtime.CheckWorkspace(config.Workspace); err != nil {
		return nil, err
	}
	if s.current, err = s.freeze(config.Policy); err != nil {
		return nil, err
	}
	return s, nil
}

// chooseEngines returns the engines to try, in order. native may be nil.
func chooseEngines(name string, native runtime.Engine, engines ...runtime.Engine) ([]runtime.Engine, error) {
	auto := name == "" || name == "auto"
	if native != nil {
		engines = slices.Insert(engines, 0, native)
	} else if auto || name == "native" {
		return nil, hint.Wrap(&UnsupportedError{goruntime.GOOS}, "name a container engine with --engine")
	}
	if auto {
		return engines, nil
	}
	for _, engine := range engines {
		if engine.Name() == name {
			return []runtime.Engine{engine}, nil
		}
	}
	return nil, hint.Errorf("choose auto, native, docker or podman", "unknown engine %q", name)
}

// Workspace returns the workspace's canonical path.
func (s *Sandbox) Workspace() string { return s.roots.Workspace }

// Close waits for running commands, then removes what the engine kept between them.
func (s *Sandbox) Close() error {
	s.mu.Lock()
	closed := s.closed
	s.closed = true
	s.mu.Unlock()
	if closed {
		return nil
	}
	s.running.Wait()
	var errs []error
	for _, engine := range s.engines {
		errs = append(errs, engine.Close())
	}
	return errors.Join(errs...)
}

// withEngine calls do with the policy as it is now and each engine in turn,
// until one is not unavailable.
func (s *Sandbox) withEngine(do func(runtime.Engine, snapshot) error) error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return ErrClosed
	}
	now := s.current
	s.running.Add(1)
	s.mu.Unlock()
	defer s.running.Done()

	var causes []error
	var hints []string
	for _, engine := range s.engines {
		err := do(engine, now)
		if _, unavailable := errors.AsType[*runtime.UnavailableError](err); !unavailable || len(s.engines) == 1 {
			return err
		}
		s.step("%s is unavailable: %v", engine.Name(), err)
		causes = append(causes, fmt.Errorf("%s: %w", engine.Name(), err))
		if next := hint.Of(err); next != "" {
			hints = append(hints, engine.Name()+": "+next)
		}
	}
	return hint.Errorf(strings.Join(hints, "\n"), "no engine can enforce the policy here\n%w", errors.Join(causes...))
}

func (s *Sandbox) step(format string, args ...any) {
	if s.config.Debug != nil {
		s.config.Debug(fmt.Sprintf(format, args...))
	}
}
