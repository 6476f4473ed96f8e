package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/workspace"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// Run runs a command and waits until none of its processes is left. A command
// that fails or times out is not an error: see the Result. An error means that
// sbx refused, failed, or killed the command because ctx ended; the Result then
// still holds what is known.
func (s *Sandbox) Run(ctx context.Context, cmd Command) (Result, error) {
	if len(cmd.Args) == 0 {
		return Result{}, errors.New("no command to run")
	}
	return s.run(ctx, cmd, func(runtime.View) ([]string, error) { return cmd.Args, nil }, 0)
}

// run takes the command line from args, and defaultTimeout where nothing else sets one.
func (s *Sandbox) run(ctx context.Context, cmd Command, args func(runtime.View) ([]string, error), defaultTimeout time.Duration) (Result, error) {
	began := time.Now()
	result := Result{Network: &network.Tally{}}
	watcher := &watcher{observer: cmd.Observer, tally: result.Network}
	ctx, signals, stopRelay := relaySignals(ctx, cmd.Signals)
	defer stopRelay()

	err := s.withEngine(func(engine runtime.Engine, now snapshot) error {
		result.Engine, result.Digest = engine.Name(), now.digest
		policy := now.policy
		if cmd.Timeout > 0 {
			policy.Timeout = min(cmd.Timeout, cmp.Or(policy.Timeout, cmd.Timeout))
		}
		policy.Timeout = cmp.Or(policy.Timeout, defaultTimeout)
		e := &execution{sandbox: s, engine: engine, result: &result, dir: cmd.Dir, collect: cmd.Collect}
		e.job = runtime.Job{
			Stdin: cmd.Stdin, Stdout: watcher.output(Stdout, cmd.Stdout), Stderr: watcher.output(Stderr, cmd.Stderr),
			Signals: signals.forwarded, OnStart: signals.commandStarted, Record: watcher.record, Last: s.config.Once,
		}
		view, err := s.prepare(ctx, engine, policy)
		if err == nil {
			e.job.Argv, err = args(view)
		}
		if err == nil {
			err = s.proveOnce(ctx, engine, view)
		}
		if err != nil {
			return err
		}
		return e.runWithCurrentPlan(ctx, policy, view)
	})
	if early, ok := errors.AsType[*interrupted](context.Cause(ctx)); ok && err != nil {
		result.ExitCode, err = early.exitCode(), nil
	}
	result.Duration = time.Since(began)
	watcher.finish(&result)
	return result, err
}

// execution is one attempt to run a job on one engine.
type execution struct {
	sandbox  *Sandbox
	engine   runtime.Engine
	job      runtime.Job
	dir      string
	collect  []string
	selfTest *runtime.SelfTest
	result   *Result
}

func (s *Sandbox) prepare(ctx context.Context, engine runtime.Engine, policy profiles.Policy) (runtime.View, error) {
	view, err := engine.Prepare(ctx, policy)
	if ctx.Err() != nil {
		return view, context.Cause(ctx)
	} else if err != nil {
		return view, &runtime.UnavailableError{Err: err}
	}
	s.step("%s can enforce the policy", engine.Name())
	return view, nil
}

func (s *Sandbox) request(policy profiles.Policy, engine string, view runtime.View) (runtime.Request, error) {
	root, err := state.Root()
	if err == nil && !view.Mounts {
		// These engines compare it as text, so junctions and letter case matter.
		root, _, err = runtime.ResolvePath(root)
	}
	return runtime.Request{
		Policy: policy, Roots: s.roots, Engine: engine, View: view, StateRoot: root,
		Protect: s.config.Protect, Conceal: s.config.Conceal, Tainted: s.snapshot().tainted,
	}, err
}

// runWithCurrentPlan plans again if the sandbox could not be built because
// something to hide had just gone: other programs' sockets come and go.
func (e *execution) runWithCurrentPlan(ctx context.Context, policy profiles.Policy, view runtime.View) error {
	started, onStart := false, e.job.OnStart
	e.job.OnStart = func() { started = true; onStart() }
	for retries := 3; ; retries-- {
		e.job.Plan = nil
		err := e.run(ctx, policy, view)
		lost, _ := errors.AsType[*runtime.GuestLostError](err)
		mayHaveRun := started || lost != nil && lost.Instructed || ctx.Err() != nil
		if err == nil || mayHaveRun || retries == 0 || e.job.Plan == nil || !e.job.Plan.Paths.HidesMissing() {
			return err
		}
	}
}

func (e *execution) run(ctx context.Context, policy profiles.Policy, view runtime.View) error {
	s, job := e.sandbox, &e.job
	req, err := s.request(policy, e.engine.Name(), view)
	if err != nil {
		return err
	}
	if req.Dir, err = s.startDir(e.dir); err != nil {
		return err
	}
	// Starting the janitor takes about as long as planning does.
	begun := make(chan error, 1)
	go func() {
		notices, _ := s.config.Notices.(*os.File)
		var err error
		job.Journal, err = state.Begin(req.StateRoot, notices)
		begun <- err
	}()
	plan, planErr := runtime.Resolve(ctx, req)
	if err := <-begun; err != nil {
		return cmp.Or(planErr, err)
	}
	defer s.step("cleaned up")
	defer job.Journal.End()
	if planErr != nil {
		return planErr
	}
	s.step("planned %d path rules", len(plan.Paths))
	job.Plan, job.Notices, job.Step = plan, s.config.Notices, s.step

	if e.selfTest != nil {
		if job.Trial, err = e.selfTest.Stage(plan, job.Journal.Dir); err != nil {
			return err
		}
	}
	if err := plan.Stage(job.Journal.Dir); err != nil {
		return err
	}
	files, err := newCollection(plan, e.collect)
	defer files.close()
	if err != nil {
		return err
	}
	e.result.Registries, e.result.Withheld = plan.Registries, plan.Withheld
	s.step("staged %d mounts", len(plan.Mounts))

	outcome, err := e.runAndSweep(ctx)
	r := e.result
	r.ExitCode, r.TimedOut, r.Problem, r.Limit = outcome.Code, outcome.TimedOut, outcome.Problem, outcome.Limit
	r.Hint = outcome.Hint
	if r.TimedOut {
		r.ExitCode = ExitTimeout
	}
	if err != nil {
		return err
	} else if e.selfTest != nil {
		return e.selfTest.Judge(outcome.Attempts)
	}
	r.Collected, err = files.read()
	return err
}

// runAndSweep leaves the sweep to the janitor only if this process dies first.
func (e *execution) runAndSweep(ctx context.Context) (runtime.Outcome, error) {
	if e.selfTest != nil {
		return e.engine.Run(ctx, &e.job)
	}
	swept, err := e.job.Journal.Record(sweepRecord, e.job.Plan.Baseline)
	if err != nil {
		return runtime.Outcome{}, err
	}
	defer swept()
	outcome, err := e.engine.Run(ctx, &e.job)
	moved, sweepErr := workspace.Sweep(e.job.Plan.Baseline)
	for _, file := range moved {
		e.result.SetAside = append(e.result.SetAside, SetAside(file))
	}
	if sweepErr != nil {
		err = errors.Join(err, fmt.Errorf("check the workspace for new protected files: %w", sweepErr))
	}
	e.sandbox.step("swept the workspace")
	return outcome, err
}

func (s *Sandbox) startDir(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(s.roots.Workspace, dir)
	}
	dir, _, err := runtime.ResolvePath(dir)
	if err == nil && !runtime.Within(dir, s.roots.Workspace) {
		err = fmt.Errorf("the directory %s is not in the workspace %s", dir, s.roots.Workspace)
	}
	return dir, err
}
