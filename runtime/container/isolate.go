package container

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/runtime"
)

// An internal network is still a bridge of the host's. Without an address the
// host cannot answer on it, but it has an IPv6 link-local address, and its UDP
// services hear broadcasts. This file closes both. A rootless daemon's namespace
// hears them too, and the DNS servers of the user's other networks listen there.

// sandboxSysctls are for a namespace that a guest will use.
func (r *run) sandboxSysctls() map[string]string {
	sysctls := lowPorts()
	switch {
	case r.lane == nil || r.facts.local() && !exists("/proc/sys/net/ipv6"):
	case r.facts.Engine == Docker: // It turns IPv6 off by itself, and ::1 with it.
		sysctls["net.ipv6.conf.lo.disable_ipv6"] = "0"
	case !r.facts.Rootless: // A rootless bridge is not in the host's namespace.
		sysctls["net.ipv6.conf.eth0.disable_ipv6"] = "1"
	}
	return sysctls
}

// lowPorts lets a process listen for DNS and HTTPS without a capability.
func lowPorts() map[string]string {
	return map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"}
}

// isolate leaves a container on the lane able to send only TCP. That
// takes a capability, so a helper container does it, and only on a host that would hear.
func (r *run) isolate(ctx context.Context, owner *state.Run, target spec) error {
	if len(target.networks) == 0 || !r.facts.local() || !hostHearsBridges() {
		return nil
	}
	err := errors.New("the runtime has a network stack of its own")
	if r.facts.usesNamespaces(target.runtime) {
		err = r.runFirewall(ctx, owner, target)
	}
	if err != nil {
		next := cmp.Or(hint.Of(err), "have the host drop them, with `sysctl net.ipv4.conf.default.rp_filter=2`")
		err = hint.Errorf(next, "cannot keep the sandbox's broadcasts from the host: %w", err)
		return &runtime.UnavailableError{Err: err}
	}
	r.job.Step("sandbox can send only TCP")
	return nil
}

func (r *run) runFirewall(ctx context.Context, owner *state.Run, target spec) error {
	ctx, done := r.watch(ctx)
	defer done()
	s := r.helperSpec(target.name+"-"+firewallRole, nil)
	s.beside, s.asCaller, s.user, s.capabilities = target.name, target.asCaller, runtime.User{}, []string{"NET_ADMIN"}
	encoded, err := json.Marshal(order{DropDatagrams: true})
	if err != nil {
		return err
	}
	helper, err := r.launch(ctx, owner, s, io.Discard)
	if err != nil {
		return err
	}
	defer helper.Close()
	defer context.AfterFunc(ctx, func() { _ = helper.Close() })()
	_ = helper.Send(wire.Message{Gate: encoded}) // a lost helper shows below
	m, err := helper.Receive()
	if err == nil && !m.Started {
		err = fmt.Errorf("its helper %s", m.Exit.Failure)
	}
	return cmp.Or(context.Cause(ctx), err)
}
