package runtime

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
)

// Reasons for missing capabilities that several engines give.
const (
	NoImages   = "the native engine runs the host's own programs"
	NoDirect   = "the sandbox has no network of its own to answer in, so a client must use the proxy variables"
	NoLandlock = "this kernel's Landlock cannot restrict Unix sockets, so only those that exist at the start are masked"
)

// RefuseImages is for native engines: it refuses a policy that needs a container.
func RefuseImages(policy profiles.Policy) error {
	if policy.Image != "" && policy.Image != "host" || policy.Setup != "" || policy.Runtime != "" {
		return hint.Errorf("use --engine docker or podman", "--image, --setup and --runtime need a container engine")
	}
	return nil
}

// NewGate returns the job's gate, for an engine that runs it in this process.
func (j *Job) NewGate() (*network.Gate, error) {
	return NewHostGate(j.Plan.Gate, j.Record)
}

// NewHostGate returns a gate that guards this machine's own addresses.
func NewHostGate(config network.Config, record func(network.Event)) (*network.Gate, error) {
	if len(config.Allow) > 0 {
		var err error
		if config.Forbidden, err = network.HostAddrs(); err != nil {
			return nil, fmt.Errorf("list this machine's addresses, which the gate must guard: %w", err)
		}
	}
	// Addresses come and go during a long run.
	return network.NewGate(config, network.Options{Record: record, Forbidden: func() []netip.Addr {
		addrs, _ := network.HostAddrs()
		return addrs
	}})
}

// ExplainLoss completes what Supervise returned, if the guest was lost. output
// is what the engine and the guest printed, and diagnose says why the engine
// cannot start. Set outcome.Limit first.
func ExplainLoss(outcome Outcome, err error, output string, diagnose func() error) (Outcome, error) {
	lost, isLost := errors.AsType[*GuestLostError](err)
	switch {
	case !isLost:
	case outcome.Limit == "memory":
		// The kernel chose the guest, and with it the whole sandbox.
		outcome.Code, err = 128+9, nil
	case lost.Instructed || output == "":
		err = fmt.Errorf("%w\n%s", err, strings.TrimSpace(output))
	default:
		err = &UnavailableError{diagnose()}
	}
	return outcome, err
}
