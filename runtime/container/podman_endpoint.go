package container

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"

	"github.com/sbx-run/sbx/internal/hint"
)

// locatePodman finds the service as the podman command does.
func locatePodman(ctx context.Context, host Host) (endpoint, error) {
	at := endpoint{Engine: Podman, URL: os.Getenv("CONTAINER_HOST"), Identity: os.Getenv("CONTAINER_SSHKEY")}
	name := os.Getenv("CONTAINER_CONNECTION")
	if name == "" && at.URL != "" {
		return at, nil
	}
	podman, err := host.find(Podman)
	if name == "" && goruntime.GOOS == "linux" {
		if at.URL = "unix://" + podmanSocket(); err == nil {
			at.Service = podman
		} else if listening(ctx, at.URL) == nil {
			return at, nil
		}
	} else if err == nil {
		return podmanConnection(ctx, podman, name)
	}
	if err != nil {
		return at, hint.Errorf("install Podman, or name its socket in CONTAINER_HOST", "Podman is not installed: %w", err)
	}
	return at, nil
}

func podmanSocket() string {
	dir := "/run"
	if os.Geteuid() != 0 {
		dir = cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Geteuid()))
	}
	return filepath.Join(dir, "podman", "podman.sock")
}

// podmanConnection returns the connection of that name, or else the default
// one. Where they are kept differs between Podman's versions, so it asks.
func podmanConnection(ctx context.Context, podman program, name string) (endpoint, error) {
	var connections []struct {
		Name, URI, Identity string
		IsMachine, Default  bool
	}
	text, err := podman.prepare(exec.CommandContext(ctx, podman.Path, "system", "connection", "list", "--format=json")).Output()
	if err == nil {
		err = json.Unmarshal(text, &connections)
	}
	if err != nil {
		return endpoint{}, fmt.Errorf("list Podman's connections: %w", err)
	}
	for _, c := range connections {
		if c.Name == name || name == "" && c.Default {
			return endpoint{Engine: Podman, URL: c.URI, Identity: c.Identity, Machine: c.IsMachine}, nil
		}
	}
	return endpoint{}, hint.Errorf("see `podman system connection list`; `podman machine init` makes one", "Podman has no connection %q", cmp.Or(name, "by default"))
}
