package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// Probe builds the real boundary and tests it: a forbidden read, write and
// connection must fail, and their allowed twins succeed. It returns the engine
// that passed.
func (s *Sandbox) Probe(ctx context.Context) (engine string, err error) {
	err = s.withEngine(func(candidate runtime.Engine, now snapshot) error {
		engine = candidate.Name()
		return s.selfTest(ctx, candidate, now.policy)
	})
	return engine, err
}

func (s *Sandbox) selfTest(ctx context.Context, engine runtime.Engine, policy profiles.Policy) error {
	test, err := runtime.NewSelfTest()
	if err != nil {
		return err
	}
	defer test.Close()
	e := &execution{sandbox: s, engine: engine, selfTest: test, result: &Result{}}
	e.job = runtime.Job{Record: func(network.Event) {}, Last: s.config.Once}
	view, err := s.prepare(ctx, engine, policy)
	if err != nil {
		return err
	}
	// Only now, because an engine may forward a port for a trial but not for a command.
	return e.run(ctx, test.Amend(policy), view)
}

// proveOnce runs the self-test before the first command of each executable on
// each version of a system whose engine asks for that.
func (s *Sandbox) proveOnce(ctx context.Context, engine runtime.Engine, view runtime.View) error {
	if view.SelfTest == "" {
		return nil
	}
	root, rootErr := state.Root()
	self, selfErr := os.Executable()
	program, statErr := os.Stat(self)
	if err := errors.Join(rootErr, selfErr, statErr); err != nil {
		return err
	}
	version := sha256.Sum256(fmt.Append(nil, engine.Name(), view.SelfTest, self, program.Size(), program.ModTime().UnixNano()))
	proof := filepath.Join(root, fmt.Sprintf("proved-%x", version[:12]))
	if _, err := os.Stat(proof); err == nil {
		return nil
	}
	if err := s.selfTest(ctx, engine, profiles.Policy{}); err != nil {
		return err
	}
	return os.WriteFile(proof, nil, 0o600)
}

// Capabilities is what an engine can and cannot enforce on this host.
type Capabilities struct {
	Engine      string        `json:"engine"`
	Digest      string        `json:"digest"`
	Available   []string      `json:"available"`
	Unavailable []Unavailable `json:"unavailable"`
}

// Unavailable is a capability that is missing.
type Unavailable struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Capabilities reports on the engine that would run a command now.
func (s *Sandbox) Capabilities(ctx context.Context) (Capabilities, error) {
	report := Capabilities{Available: []string{}, Unavailable: []Unavailable{}}
	var all []runtime.Capability
	err := s.withEngine(func(engine runtime.Engine, now snapshot) (err error) {
		report.Engine, report.Digest = engine.Name(), now.digest
		// Only starting it shows that an engine works. One that the caller named
		// is reported on even if it cannot enforce this policy.
		trial := profiles.Policy{Image: now.policy.Image, Runtime: now.policy.Runtime}
		if len(s.engines) > 1 {
			trial.Memory, trial.PIDs, trial.CPUs = now.policy.Memory, now.policy.PIDs, now.policy.CPUs
		}
		if err = s.selfTest(ctx, engine, trial); err == nil {
			all, err = engine.Capabilities(ctx, now.policy)
			all = runtime.WithEgressCapabilities(all, now.policy)
		}
		return err
	})
	for _, c := range all {
		if c.Missing == "" {
			report.Available = append(report.Available, c.Name)
		} else {
			report.Unavailable = append(report.Unavailable, Unavailable{c.Name, c.Missing})
		}
	}
	return report, err
}
