package container

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	mounttypes "github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/client"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/runtime"
)

type dockerAdapter struct{ api *client.Client }

func dialDocker(ctx context.Context, at endpoint) (connection, error) {
	options := []client.Opt{client.WithHost(at.URL), client.WithVersionFromEnv()}
	if at.CA != "" {
		options = append(options, client.WithTLSClientConfig(at.CA, at.Cert, at.Key))
	}
	api, err := client.NewClientWithOpts(options...)
	if err == nil {
		// The client's own error does not tell an absent socket from a forbidden one.
		err = listening(ctx, at.URL)
	}
	if err == nil {
		ping, pingErr := api.Ping(ctx)
		api.NegotiateAPIVersionPing(ping)
		err = pingErr
	}
	if err != nil {
		return connection{}, at.unreachable(ctx, err, "start Docker, or name its socket in DOCKER_HOST",
			"join the group that owns the socket (usually docker) and log in again, or use rootless Docker or Podman")
	}
	return connection{dockerAdapter{api}, api, at}, nil
}

// listening checks a unix:// URL, and passes any other.
func listening(ctx context.Context, url string) error {
	path, isUnix := strings.CutPrefix(url, "unix://")
	if !isUnix {
		return nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return errors.Unwrap(err)
	}
	return conn.Close()
}

func (a dockerAdapter) close() { _ = a.api.Close() }

func (a dockerAdapter) describe(ctx context.Context) (facts, error) {
	info, err := a.api.Info(ctx)
	switch {
	case err != nil:
		return facts{}, err
	case info.OSType != "linux":
		return facts{}, errors.New("this Docker daemon does not run Linux containers")
	case info.ProductLicense == "Apache-2.0":
		// It would ignore the option that keeps the host off an internal network.
		return facts{}, hint.Errorf("use --engine podman", "the daemon at Docker's socket is Podman")
	case strings.HasPrefix(info.DockerRootDir, "/var/snap/") && slices.Contains(info.SecurityOptions, "name=apparmor"):
		return facts{}, hint.Errorf("install Docker from a .deb package, or use --engine native or podman",
			"this Docker is a snap, which AppArmor keeps from starting a container with no new privileges")
	}
	return facts{
		Engine: Docker, Kernel: info.KernelVersion, Arch: goArch(info.Architecture), Runtime: info.DefaultRuntime,
		DataRoot: info.DockerRootDir, RAM: info.MemTotal,
		Rootless:     slices.Contains(info.SecurityOptions, "name=rootless"),
		Remapped:     slices.Contains(info.SecurityOptions, "name=userns"),
		Desktop:      strings.HasPrefix(info.OperatingSystem, "Docker Desktop"),
		LimitsMemory: info.MemoryLimit, LimitsPIDs: info.PidsLimit, LimitsCPUs: info.CPUCfsQuota,
	}, nil
}

func (a dockerAdapter) createNetwork(ctx context.Context, n networkSpec) error {
	options := network.CreateOptions{
		Driver: "bridge", Internal: n.internal, EnableIPv6: new(false), Labels: n.labels,
		// This is the gateway that Docker would choose. Unless it is named, a daemon
		// that is stopped while it removes the network crashes at every later start.
		IPAM:    &network.IPAM{Config: []network.IPAMConfig{{Subnet: n.subnet.String(), Gateway: n.subnet.Addr().Next().String()}}},
		Options: map[string]string{"com.docker.network.driver.mtu": strconv.Itoa(n.mtu)},
	}
	if n.internal {
		// Internal only stops forwarding: the host would still answer at the bridge's address.
		options.Options["com.docker.network.bridge.inhibit_ipv4"] = "true"
	}
	_, err := a.api.NetworkCreate(ctx, n.name, options)
	return err
}

func (a dockerAdapter) createContainer(ctx context.Context, f facts, s spec) error {
	config, host := dockerConfig(f, s)
	var first network.NetworkingConfig
	if len(s.networks) > 0 {
		first.EndpointsConfig = map[string]*network.EndpointSettings{s.networks[0].network: dockerAttachment(s.networks[0])}
	}
	_, err := a.api.ContainerCreate(ctx, config, host, &first, nil, s.name)
	// Before API 1.44, creation takes only one.
	for i := 1; i < len(s.networks) && err == nil; i++ {
		err = a.api.NetworkConnect(ctx, s.networks[i].network, s.name, dockerAttachment(s.networks[i]))
	}
	return err
}

func dockerAttachment(a attachment) *network.EndpointSettings {
	if !a.address.IsValid() {
		return &network.EndpointSettings{}
	}
	return &network.EndpointSettings{IPAMConfig: &network.EndpointIPAMConfig{IPv4Address: a.address.String()}}
}

func dockerConfig(f facts, s spec) (*container.Config, *container.HostConfig) {
	config := &container.Config{
		Image: s.image.id, Entrypoint: s.command, User: s.userName(), WorkingDir: "/", Labels: s.labels,
		OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}}, StopTimeout: new(0),
	}
	for _, variable := range s.image.env {
		name, _, _ := strings.Cut(variable, "=")
		config.Env = append(config.Env, name) // a bare name unsets it
	}
	host := &container.HostConfig{
		Runtime: s.runtime, Init: new(false), LogConfig: container.LogConfig{Type: "none"},
		ReadonlyRootfs: !s.writableRoot, CapDrop: []string{"ALL"}, CapAdd: s.capabilities, GroupAdd: s.groups,
		SecurityOpt: []string{"no-new-privileges", "label=disable"},
		IpcMode:     container.IPCModePrivate, ShmSize: f.RAM / 2, Sysctls: s.sysctls,
		Resources: container.Resources{Memory: s.memory, MemorySwap: s.memory},
	}
	if s.selfFiltered {
		host.SecurityOpt = append(host.SecurityOpt, "seccomp=unconfined")
	}
	if s.asCaller && f.Remapped {
		host.UsernsMode = "host"
	}
	if s.pids > 0 {
		host.PidsLimit = &s.pids
	}
	if s.cpus > 0 {
		host.CPUPeriod, host.CPUQuota = cpuPeriod, s.cpuQuota()
	}
	switch {
	case s.beside != "":
		host.NetworkMode = container.NetworkMode("container:" + s.beside)
	case len(s.networks) > 0:
		// Docker's own resolver would pass queries on from the host's namespace (CVE-2024-29018).
		config.Hostname, host.NetworkMode, host.DNS = runtime.Hostname, container.NetworkMode(s.networks[0].network), []string{"127.0.0.1"}
	default:
		// Disabling it spares a hook that takes longer than the rest of the start,
		// where the runtime brings loopback up itself.
		config.Hostname, host.NetworkMode, config.NetworkDisabled = runtime.Hostname, network.NetworkNone, f.usesNamespaces(s.runtime)
	}
	for _, m := range s.mounts {
		kind := mounttypes.TypeBind
		if m.source == "" {
			kind = mounttypes.TypeTmpfs
		}
		host.Mounts = append(host.Mounts, mounttypes.Mount{Type: kind, Source: m.source, Target: m.target, ReadOnly: m.readOnly})
	}
	for target, name := range s.volumes {
		host.Mounts = append(host.Mounts, mounttypes.Mount{
			Type: mounttypes.TypeVolume, Source: name, Target: target, ReadOnly: true, VolumeOptions: &mounttypes.VolumeOptions{Labels: s.labels},
		})
	}
	return config, host
}
