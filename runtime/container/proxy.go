package container

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/proxyimage"
	"github.com/sbx-run/sbx/runtime"
)

const (
	// proxyName is the proxy container's name in the sandbox.
	proxyName = "sbx-proxy"
	gatePort  = 8877
)

// proxy is the host side of a proxy container.
type proxy struct {
	*process
	output *runtime.ProxyOutput
}

// helperSpec is for a container that runs only sbx's own code.
func (d *daemon) helperSpec(name string, networks []attachment) spec {
	own := d.executable.Proxy()
	s := spec{name: name, image: image{id: own.Name(), own: &own}, command: d.executable.Command(ProxyMode), networks: networks}
	// A rootless daemon may have no other user than its own.
	if !d.facts.Rootless {
		s.user = runtime.User{UID: 65534, GID: 65534}
	}
	return s
}

func (r *run) startProxy(ctx context.Context, owner *state.Run, sandboxImage image, networks []attachment) (*proxy, error) {
	s := r.helperSpec(nameOf(owner, "proxy"), networks)
	// A new namespace takes this from the host, and the proxy must not be a router.
	s.sysctls = lowPorts()
	s.sysctls["net.ipv4.ip_forward"] = "0"
	if r.job.Plan.UserProxy != nil {
		s.image, s.mounts = sandboxImage, []mount{{r.program, proxyimage.Dir, true}}
		r.becomeCaller(&s)
		if err := r.addUserProxyMounts(&s); err != nil {
			return nil, err
		}
	}
	p := &proxy{output: &runtime.ProxyOutput{Step: r.job.Step}}
	var err error
	if p.process, err = r.launch(ctx, owner, s, p.output); err != nil {
		return nil, err
	}
	serveHostRequests(p.Conn)
	r.job.Step("proxy container started")
	return p, nil
}

// addUserProxyMounts shows what the sandbox sees, read-only, but not the
// sandbox's home and temp directories, where it could plant code for the proxy.
func (r *run) addUserProxyMounts(s *spec) error {
	plan := r.job.Plan
	var shown []runtime.Mount
	for _, m := range plan.Mounts {
		if m.Staged && !m.ReadOnly {
			s.mounts = append(s.mounts, mount{target: m.Path})
		} else if plan.Sealed == "" || !runtime.Within(m.Path, plan.Sealed) {
			m.ReadOnly = true
			shown = append(shown, m)
		}
	}
	return r.addMounts(s, shown)
}

func (r *run) proxyAddress() netip.AddrPort {
	if user := r.job.Plan.UserProxy; user != nil {
		return netip.AddrPortFrom(r.lane.address, user.Port)
	}
	return netip.AddrPortFrom(r.lane.address, gatePort)
}

// proxyURL is the proxy as the sandbox knows it.
func (r *run) proxyURL() string {
	if r.lane == nil {
		return "http://" + wire.ProxyAddress
	}
	host := net.JoinHostPort(proxyName, strconv.Itoa(int(r.proxyAddress().Port())))
	if user := r.job.Plan.UserProxy; user != nil {
		rewritten := *user.URL
		rewritten.Host = host
		return rewritten.String()
	}
	return "http://" + host
}

func (r *run) order(rules network.Config) (o order, err error) {
	plan := r.job.Plan
	o.Listen = r.proxyAddress()
	if user := plan.UserProxy; user != nil {
		o.Command, o.Dir = user.Words, plan.Dir
		o.Env = slices.Concat(r.image.env, plan.Env, user.Upstream, []string{"HOME=/tmp", "NO_PROXY=" + user.NoProxy, "no_proxy=" + user.NoProxy})
		return o, nil
	}
	o.Rules = rules
	// The proxy's image has no roots of its own for an https:// upstream.
	if rules.Roots == nil && rules.Upstream.IsSet() {
		if o.Rules.Roots, err = plan.Host.Roots(); err != nil {
			return o, err
		}
	}
	o.Rules.Forbidden, err = network.HostAddrs()
	return o, err
}

// openGate has the proxy serve the rules, or run the user's command, and waits
// until it listens. If it dies, the run fails. Every event is recorded before
// closeGate returns.
func (r *run) openGate(ctx context.Context, p *proxy, rules network.Config) (closeGate func() error, err error) {
	o, err := r.order(rules)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	listening, ended := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		err := p.follow(r.job.Record, listening)
		if err != nil {
			r.fail(err)
		}
		ended <- err
	}()
	go func() { _ = p.Send(wire.Message{Gate: encoded}) }() // a lost proxy shows in follow
	select {
	case <-listening:
		r.job.Step("proxy is listening")
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(runtime.UserProxyDeadline):
		err = p.output.Failed(fmt.Sprintf("did not listen on port %d within %s", o.Listen.Port(), runtime.UserProxyDeadline))
	}
	if err != nil {
		_ = p.Close()
		<-ended
		return nil, err
	}
	return func() error {
		hangUp := time.AfterFunc(exitWait, func() { _ = p.Close() })
		defer hangUp.Stop()
		_ = p.Send(wire.Message{Signal: wire.Kill})
		return <-ended
	}, nil
}

// follow takes the proxy's messages until it has finished with an order.
func (p *proxy) follow(record func(network.Event), listening chan<- struct{}) error {
	for {
		m, err := p.Receive()
		switch {
		case err != nil:
			return p.output.Failed("exited, so the sandbox was stopped")
		case m.Event != nil:
			record(*m.Event)
		case m.Started:
			listening <- struct{}{}
		case m.Exit != nil && m.Exit.Failure != "":
			// Its last words travel beside the protocol, and may be behind.
			_ = p.awaitExit(context.Background())
			return p.output.Failed(m.Exit.Failure)
		case m.Exit != nil:
			return nil
		}
	}
}
