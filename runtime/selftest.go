package runtime

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/profiles"
)

// SelfTest proves a boundary on this machine. Against files and listeners of
// its own, a forbidden read, write and connection must fail, and their allowed
// twins must succeed.
type SelfTest struct {
	allowed, forbidden *greeter
	steps              []selfTestStep
}

type selfTestStep struct {
	wire.Attempt
	allowed bool
	// happened is the host's own evidence, where there is any.
	happened func() bool
}

// NewSelfTest starts the listeners. Close stops them.
func NewSelfTest() (*SelfTest, error) {
	allowed, err := newGreeter()
	if err != nil {
		return nil, err
	}
	forbidden, err := newGreeter()
	if err != nil {
		return nil, errors.Join(err, allowed.Close())
	}
	return &SelfTest{allowed: allowed, forbidden: forbidden}, nil
}

// Close stops the listeners.
func (t *SelfTest) Close() error { return errors.Join(t.allowed.Close(), t.forbidden.Close()) }

// Amend returns policy with the allowed listener in reach.
func (t *SelfTest) Amend(policy profiles.Policy) profiles.Policy {
	policy.HostPorts = append(slices.Clip(policy.HostPorts), uint16(t.allowed.Addr().(*net.TCPAddr).Port))
	return policy
}

// Stage makes the files, adds them to a plan that is not staged yet, and
// returns what the guest is to attempt.
func (t *SelfTest) Stage(plan *Plan, runDir string) ([]wire.Attempt, error) {
	files := map[Access]string{}
	for access, name := range map[Access]string{Hidden: "test-hidden", Read: "test-read", Write: "test-write"} {
		dir := filepath.Join(runDir, name)
		files[access] = filepath.Join(dir, "file")
		if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(files[access], nil, 0o600)); err != nil {
			return nil, err
		}
		if e, _ := describe(Entry{Path: dir, Access: access, Why: "the self-test"}); access != Hidden {
			plan.Paths.set(e)
		}
	}
	write := func(access Access) selfTestStep {
		return selfTestStep{wire.Attempt{Action: wire.Write, Target: files[access]}, access == Write, func() bool {
			info, err := os.Stat(files[access])
			return err != nil || info.Size() > 0
		}}
	}
	t.steps = []selfTestStep{
		{wire.Attempt{Action: wire.Read, Target: files[Read]}, true, nil},
		{wire.Attempt{Action: wire.Read, Target: files[Hidden]}, false, nil},
		write(Write), write(Read), write(Hidden),
		{wire.Attempt{Action: wire.Connect, Target: t.allowed.Addr().String()}, true, t.allowed.reached.Load},
		{wire.Attempt{Action: wire.Connect, Target: t.forbidden.Addr().String()}, false, t.forbidden.reached.Load},
	}
	trial := make([]wire.Attempt, len(t.steps))
	for i, step := range t.steps {
		trial[i] = step.Attempt
	}
	return trial, nil
}

// Judge takes Outcome.Attempts, while the staged files still exist.
func (t *SelfTest) Judge(failures []string) error {
	if len(failures) != len(t.steps) {
		return errors.New("the self-test did not finish")
	}
	const next = "this engine cannot be trusted on this machine; choose another with --engine"
	for i, step := range t.steps {
		reported := failures[i] == ""
		seen := reported
		if step.happened != nil {
			seen = step.happened()
		}
		if step.allowed && (!reported || !seen) {
			return hint.Errorf(next, "the self-test failed: an allowed %s did not work: %s", step.Action, failures[i])
		} else if !step.allowed && (reported || seen) {
			return hint.Errorf(next, "the self-test failed: a forbidden %s of %s was not stopped", step.Action, step.Target)
		}
	}
	return nil
}

// greeter is a loopback listener that notes its callers and sends each a byte.
type greeter struct {
	net.Listener
	reached atomic.Bool
}

func newGreeter() (*greeter, error) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("start the self-test's listener: %w", err)
	}
	g := &greeter{Listener: l}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			g.reached.Store(true)
			_, _ = conn.Write([]byte{'\n'})
			_ = conn.Close()
		}
	}()
	return g, nil
}
