package container

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"github.com/sbx-run/sbx/internal/cgroup"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/proxyimage"
	"github.com/sbx-run/sbx/runtime"
)

// run is one job on its way through a daemon.
type run struct {
	*daemon
	job *runtime.Job
	// fail ends the run's context.
	fail context.CancelCauseFunc
	// program is the directory to mount at proxyimage.Dir.
	program string
	image   image
	lane    *lane // nil without network rules
}

// guestSpec is what the command's container and the set-up line's have in common.
func (r *run) guestSpec(role string) spec {
	policy := r.job.Plan.Policy
	s := spec{
		name: nameOf(r.job.Journal, role), image: r.image, runtime: policy.Runtime,
		command:      r.executable.Command(wire.GuestMode, wire.OverStdio),
		selfFiltered: r.executable.Static() || r.image.own != nil,
		mounts:       []mount{{r.program, proxyimage.Dir, true}},
		sysctls:      r.sandboxSysctls(),
		memory:       policy.Memory, cpus: policy.CPUs,
	}
	if policy.PIDs > 0 {
		s.pids = int64(policy.PIDs + cgroup.GuestTasks)
	}
	if r.lane != nil {
		s.networks = []attachment{{network: r.lane.inner}}
	}
	return s
}

// becomeCaller gives a container the caller's access to files.
func (r *run) becomeCaller(s *spec) {
	s.user, s.asCaller = r.user, true
	if r.facts.local() && !r.facts.Rootless {
		groups, _ := os.Getgroups()
		for _, group := range groups {
			s.groups = append(s.groups, strconv.Itoa(group))
		}
	}
}

func (r *run) runCommand(ctx context.Context) (runtime.Outcome, error) {
	plan := r.job.Plan
	s := r.guestSpec("sandbox")
	r.becomeCaller(&s)
	if err := r.addMounts(&s, plan.Mounts); err != nil {
		return runtime.Outcome{}, err
	}
	// Another kernel cannot take over a namespace that is in use.
	if r.lane != nil && r.lane.kept && r.facts.usesNamespaces(s.runtime) {
		holder, err := r.holdNamespace(ctx)
		if err != nil {
			return runtime.Outcome{}, err
		}
		s.beside, s.networks, s.sysctls = holder, nil, nil
	}
	start := r.job.Start(r.proxyURL(), false)
	start.Env = slices.Concat(r.image.env, start.Env) // the last value counts
	if !r.facts.sharesKernel(s.runtime) {
		identifyByContent(start.Mounts, plan.Mounts)
	}
	return r.execute(ctx, r.job, s, start, plan.Gate)
}

// execute runs a guest in a new container, behind a gate with the given rules.
func (r *run) execute(ctx context.Context, job *runtime.Job, s spec, start wire.Start, rules network.Config) (runtime.Outcome, error) {
	var err error
	if start.Gate, err = r.localGate(rules); err != nil {
		return runtime.Outcome{}, err
	}
	diagnostics := &runtime.ProxyOutput{Name: "container", Step: job.Step}
	guest, err := r.launch(ctx, job.Journal, s, diagnostics)
	if err != nil {
		return runtime.Outcome{}, &runtime.UnavailableError{Err: err}
	}
	defer guest.Close()
	job.Step("container started")
	if err := r.isolate(ctx, job.Journal, s); err != nil {
		return runtime.Outcome{}, err
	}
	outcome, err := r.supervise(ctx, job, guest, start, rules)
	if err == nil && !outcome.Unconfirmed {
		return outcome, nil
	}
	diedFirst := !guest.alive() && ctx.Err() == nil && !outcome.Unconfirmed
	// The run's context may be why it ended.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalWait)
	defer cancel()
	_ = guest.Close()
	kill := time.AfterFunc(hangUpWait, func() { _ = r.api.ContainerKill(ctx, s.name, "KILL") }) // fails if it has stopped
	defer kill.Stop()
	status, stopErr := r.awaitStop(ctx, s.name)
	if stopErr != nil && !cerrdefs.IsNotFound(stopErr) {
		return outcome, errors.Join(err, fmt.Errorf("make sure that the container has stopped: %w", stopErr))
	}
	// Daemons often miss that it was the kernel that sent the signal.
	if diedFirst && s.memory > 0 && status == 128+9 {
		outcome.Limit = "memory"
	}
	return runtime.ExplainLoss(outcome, err, diagnostics.Tail(), func() error {
		return explainStart(fmt.Errorf("sbx did not start in the container: %s", diagnostics.Tail()))
	})
}

func (r *run) supervise(ctx context.Context, job *runtime.Job, guest *process, start wire.Start, rules network.Config) (outcome runtime.Outcome, err error) {
	// Nothing else would interrupt a guest that never answers.
	settled := context.AfterFunc(ctx, func() { _ = guest.Close() })
	defer settled()
	if r.lane != nil {
		closeGate, openErr := r.enterLane(ctx, guest, rules)
		if openErr != nil {
			return outcome, openErr
		}
		defer func() {
			if closeErr := closeGate(); err == nil {
				err = closeErr
			}
		}()
	}
	stop, err := job.ForwardPorts(guest.Conn)
	if err == nil {
		defer stop()
	}
	if !settled() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return outcome, err
	}
	return job.Supervise(ctx, guest.Conn, start)
}

// awaitStop returns the exit status of a container's first process.
func (r *run) awaitStop(ctx context.Context, name string) (int64, error) {
	result, failed := r.api.ContainerWait(ctx, name, container.WaitConditionNotRunning)
	select {
	case exit := <-result:
		return exit.StatusCode, nil
	case err := <-failed:
		return 0, err
	}
}

// localGate returns the guest's share of the gate, which holds no secrets.
func (r *run) localGate(rules network.Config) (*wire.LocalGate, error) {
	if r.job.Plan.UserProxy != nil {
		return nil, nil
	}
	config, err := json.Marshal(network.Config{Allow: rules.Allow, Deny: rules.Deny})
	gate := &wire.LocalGate{Config: config}
	if r.lane != nil {
		gate.Via = r.proxyAddress().String()
	}
	return gate, err
}
