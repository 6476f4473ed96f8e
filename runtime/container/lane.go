package container

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"

	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/runtime"
)

// A lane is one sandbox's way out: an internal network, an outer one, and the
// proxy container on both. It serves one execution at a time.
type lane struct {
	owner *state.Run
	// kept says that the lane outlives its first run, so owner is its own.
	kept bool

	inner string
	// address is where the sandbox finds the proxy: on inner, or on its own
	// loopback if connections travel over the two attach streams.
	address netip.Addr
	// proxy waits until the proxy container has started.
	proxy func() (*proxy, error)

	// holder keeps a network namespace on inner ready, since joining a bridge
	// takes several times as long as starting a container.
	holder *process
	// last is the latest guest, whose listeners are in that namespace until it exits.
	last *process
}

// newLane returns once a sandbox can be put on the lane. Its proxy starts meanwhile.
func (r *run) newLane(ctx context.Context) (*lane, error) {
	l := &lane{owner: r.job.Journal, kept: !r.job.Last && r.job.Plan.UserProxy == nil}
	if l.kept {
		var err error
		if l.owner, err = state.Begin(r.job.Plan.StateRoot, nil); err != nil {
			return nil, err
		}
	}
	l.inner = nameOf(l.owner, "internal")
	outer := nameOf(l.owner, "outer")
	outerMade := inBackground(func() (netip.Prefix, error) { return r.newNetwork(ctx, l.owner, outer, false) })
	subnet, innerErr := r.newNetwork(ctx, l.owner, l.inner, true)
	// The daemon hands out addresses from the other end.
	onInner := offset(subnet.Addr(), 6)
	// Podman opens the host's firewall only for networks that are not internal,
	// and Docker or ufw on the same host closes it. Another machine's may too.
	if l.address = onInner; r.facts.Engine == Podman && !r.facts.Rootless && (!r.facts.local() || hostFiltersBridges()) {
		l.address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	image := r.image
	l.proxy = inBackground(func() (*proxy, error) {
		if _, err := outerMade(); err != nil || innerErr != nil {
			return nil, errors.Join(innerErr, err)
		}
		return r.startProxy(ctx, l.owner, image, []attachment{{network: outer}, {l.inner, onInner}})
	})
	if innerErr != nil {
		l.close()
		return nil, &runtime.UnavailableError{Err: innerErr}
	}
	r.job.Step("internal network is made")
	return l, nil
}

// inBackground starts do, and returns a function that waits for its results.
func inBackground[T any](do func() (T, error)) func() (T, error) {
	wait := sync.OnceValues(do)
	go func() { _, _ = wait() }()
	return wait
}

func (l *lane) alive() bool {
	p, err := l.proxy()
	return err == nil && p.alive() && (l.holder == nil || l.holder.alive())
}

// close ends the lane's containers, and leaves their removal to the janitor.
func (l *lane) close() {
	if p, err := l.proxy(); err == nil {
		_ = p.Close()
	}
	if l.holder != nil {
		_ = l.holder.Close()
	}
	if l.kept {
		l.owner.End()
	}
}

// holdNamespace returns the container whose network namespace the sandbox is to share.
func (r *run) holdNamespace(ctx context.Context) (string, error) {
	l := r.lane
	if l.holder == nil {
		s := r.helperSpec(nameOf(l.owner, namespaceRole), []attachment{{network: l.inner}})
		s.sysctls = r.sandboxSysctls()
		// Otherwise one execution's closed connections would hold ports against the next.
		s.sysctls["net.ipv4.tcp_max_tw_buckets"] = "0"
		// Only containers of one user namespace can share a network.
		r.becomeCaller(&s)
		var err error
		if l.holder, err = r.launch(ctx, l.owner, s, io.Discard); err != nil {
			return "", &runtime.UnavailableError{Err: err}
		}
		if err := r.isolate(ctx, l.owner, s); err != nil {
			return "", err
		}
	}
	return l.holder.name, nil
}

// enterLane makes the lane the guest's, and returns once the proxy listens.
func (r *run) enterLane(ctx context.Context, guest *process, rules network.Config) (closeGate func() error, err error) {
	l := r.lane
	previous := l.last
	l.last = guest
	if previous != nil {
		if err := previous.awaitExit(ctx); err != nil {
			return nil, err
		}
	}
	p, err := l.proxy()
	if err != nil {
		return nil, &runtime.UnavailableError{Err: err}
	}
	if port := r.proxyAddress().Port(); l.address.IsLoopback() {
		if err := runtime.ForwardFromGuest(guest.Conn, port, func() (net.Conn, error) { return p.Dial(port) }); err != nil {
			return nil, err
		}
	}
	return r.openGate(ctx, p, rules)
}
