package runtime

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/toolchain"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
)

// Egress is a policy's network rules, resolved on this host.
type Egress struct {
	Gate network.Config
	// Registries holds the addresses behind each preset that asked its tool.
	Registries map[string][]string

	registries []toolchain.Registry
}

// ResolveEgress expands presets, reads secrets and the upstream proxy from the
// caller's environment, and makes an authority if one is needed. imageFiles is
// nil unless the command runs in an image.
func ResolveEgress(ctx context.Context, policy profiles.Policy, host toolchain.Host, imageFiles func(context.Context) (fs.FS, error)) (Egress, error) {
	e := Egress{Registries: map[string][]string{}}
	rules, err := policy.Network(func(preset string) ([]string, error) {
		registry, err := findRegistry(ctx, preset, host, imageFiles)
		e.registries, e.Registries[preset] = append(e.registries, registry), registry.URLs
		return registry.URLs, err
	})
	if err != nil {
		return e, err
	}
	e.Gate = network.Config{Allow: rules.Allow, Deny: rules.Deny, Secrets: rules.Secrets}
	for i := range e.Gate.Secrets {
		secret := &e.Gate.Secrets[i]
		if secret.Value = os.Getenv(secret.Name); secret.Value == "" {
			return e, hint.Errorf("set it in sbx's own environment", "--secret %s: that variable is not set", secret.Name)
		}
		secret.Placeholder = "sbx-placeholder-" + strings.ToLower(rand.Text())
	}
	if len(e.Gate.Allow) == 0 {
		return e, nil
	}
	if e.Gate.Upstream, err = network.UpstreamFromEnv(os.Getenv); err != nil {
		return e, err
	}
	if e.Gate.Terminates() {
		e.Gate.Authority, err = network.NewAuthority()
	}
	return e, err
}

func findRegistry(ctx context.Context, preset string, host toolchain.Host, imageFiles func(context.Context) (fs.FS, error)) (toolchain.Registry, error) {
	dir := toolchain.SourceDir(preset)
	if dir == "" || imageFiles == nil {
		return host.Registry(ctx, preset)
	}
	etc, err := imageFiles(ctx)
	if err == nil {
		etc, err = fs.Sub(etc, strings.TrimPrefix(dir, "/etc/"))
	}
	if err != nil {
		return toolchain.Registry{}, fmt.Errorf("read the image's %s: %w", dir, err)
	}
	return toolchain.SourceRegistry(preset, etc)
}

// stageClients points the tools inside at their registries, at the secrets'
// placeholders, and at the run's authority.
func (p *Plan) stageClients() error {
	env, err := p.writeClientFiles(p.Scratch, p.Gate.Secrets)
	p.env.add(env)
	return err
}

// StageSetup is for a command that gets the network but no secrets. It fills
// dir, which must appear inside as OwnDir, and returns the variables that name its files.
func (p *Plan) StageSetup(dir string) ([]string, error) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	env, err := p.writeClientFiles(dir, nil)
	return env.list(), err
}

func (p *Plan) writeClientFiles(dir string, secrets []network.Secret) (environment, error) {
	setups := []toolchain.Setup{toolchain.ClientSetup(p.registries, secrets, p.Inside(""))}
	if p.Gate.Authority != nil {
		roots, err := p.Host.Roots()
		if err != nil {
			return nil, err
		}
		p.Gate.Roots = roots
		setups = append(setups, p.Host.Trust(p.Gate.Authority.CertPEM(), roots, p.Inside("")))
	}
	env := environment{}
	for _, setup := range setups {
		for name, content := range setup.Files {
			if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
				return nil, err
			}
		}
		env.add(setup.Env)
	}
	return env, nil
}

// WithEgressCapabilities adds to an engine's capabilities those of the gate,
// and takes away those that the user's own proxy replaces.
func WithEgressCapabilities(all []Capability, policy profiles.Policy) []Capability {
	guard, requests := Capability{Name: "address-guard"}, Capability{Name: "method-rules-and-secrets"}
	if upstream, _ := network.UpstreamFromEnv(os.Getenv); upstream.IsSet() {
		guard.Missing = "names pass unresolved to the upstream proxy " + upstream.String() + ", which decides where they lead"
	}
	all = append(all, guard, requests)
	for i, c := range all {
		if policy.ProxyCommand != "" && slices.Contains([]string{CapNetwork, CapDirect, guard.Name, requests.Name}, c.Name) {
			all[i].Missing = "--proxy-command stands in for the gate"
		}
	}
	return all
}
