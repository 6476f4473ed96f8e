package sandbox

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/sbx-run/sbx/internal/toolchain"
	"github.com/sbx-run/sbx/runtime"
	"github.com/sbx-run/sbx/runtime/container"
)

func (s *Sandbox) containerEngines() []runtime.Engine {
	host := container.Host{Notices: s.config.Notices, Tools: func() toolchain.Host {
		now := s.snapshot()
		return runtime.Request{Policy: now.policy, Roots: s.roots, Tainted: now.tainted}.Tools()
	}}
	return []runtime.Engine{container.New(container.Docker, host), container.New(container.Podman, host)}
}

// cleanContainers removes what the daemons hold of runs whose journals are lost.
func cleanContainers(ctx context.Context, stateRoot string) (int, error) {
	host := container.Host{Notices: io.Discard, Tools: func() toolchain.Host {
		// The current directory may have been a workspace.
		workspace, home, err := runtime.CheckWorkspace("")
		return toolchain.Host{Home: home, Getenv: os.Getenv, Writable: func(path string) bool { return err == nil && runtime.Within(path, workspace) }}
	}}
	inDocker, dockerErr := container.New(container.Docker, host).Clean(ctx, stateRoot)
	inPodman, podmanErr := container.New(container.Podman, host).Clean(ctx, stateRoot)
	return inDocker + inPodman, errors.Join(dockerErr, podmanErr)
}
