package container

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/docker/docker/api/types/container"

	"github.com/sbx-run/sbx/runtime"
)

// setUp runs the set-up line as the container's root, with the network but
// nothing of the host, and makes what it leaves the run's image.
func (r *run) setUp(ctx context.Context) (runtime.Outcome, error) {
	plan := *r.job.Plan
	plan.Policy.Publish, plan.Policy.HostPorts = nil, nil
	plan.Dir, plan.Mounts, plan.Sealed, plan.Sockets, plan.Gate.Secrets = "/", nil, "", nil, nil
	clientFiles := filepath.Join(r.job.Journal.Dir, "setup")
	env, err := plan.StageSetup(clientFiles)
	if err != nil {
		return runtime.Outcome{}, err
	}
	plan.Env = slices.Concat(r.image.env, []string{"HOME=/root", "DEBIAN_FRONTEND=noninteractive", "SANDBOX=" + plan.Engine}, env)

	output := &runtime.ProxyOutput{Name: "set-up line", Step: r.job.Step}
	job := &runtime.Job{
		Plan: &plan, Argv: []string{"/bin/sh", "-c", "--", plan.Policy.Setup}, Stdout: output, Stderr: output,
		Journal: r.job.Journal, Record: r.job.Record, Step: r.job.Step,
	}
	s := r.guestSpec("setup")
	s.writableRoot, s.mounts = true, append(s.mounts, mount{clientFiles, runtime.OwnDir, true})
	s.capabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETFCAP", "SETGID", "SETUID"} // a package manager's
	s.addNameFiles(&plan)
	start := job.Start(r.proxyURL(), false)
	outcome, err := r.execute(ctx, job, s, start, plan.Gate)
	switch {
	case err != nil || outcome.TimedOut:
		return outcome, err
	case outcome.Problem != "":
		return runtime.Outcome{}, output.Failed("needs a shell in the image: " + outcome.Problem)
	case outcome.Code != 0:
		return runtime.Outcome{Limit: outcome.Limit}, output.Failed(fmt.Sprintf("failed with status %d", outcome.Code))
	}

	ctx, done := r.watch(ctx)
	defer done()
	r.image.id = "localhost/sbx-setup:" + r.job.Journal.ID
	if _, err = r.awaitStop(ctx, s.name); err == nil {
		err = r.create(ctx, r.job.Journal, imageKind, r.image.id, func() error {
			_, err := r.api.ContainerCommit(ctx, s.name, container.CommitOptions{Reference: r.image.id, Config: &container.Config{}})
			return err
		})
	}
	r.job.Step("set-up is kept for this run")
	return runtime.Outcome{}, explain(ctx, "keep what the set-up line installed", err)
}
