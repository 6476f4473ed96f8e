package container

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containers/podman/v5/pkg/bindings"
	"github.com/docker/docker/client"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/runtime"
)

// podmanAdapter uses libpod's own API where the Docker-compatible one falls
// short: that cannot make a network without a gateway, and it splits mounts' paths at commas.
type podmanAdapter struct {
	libpod *bindings.Connection
	// identity changes whenever the service's facts may have. It is empty if that cannot be told.
	identity    string
	stopService func()
}

// object is a JSON object. The bindings' own types would double sbx's size.
type object = map[string]any

func dialPodman(ctx context.Context, at endpoint) (conn connection, err error) {
	a, url := &podmanAdapter{stopService: func() {}}, at.URL
	if err = listening(ctx, url); err != nil && at.Service.Path != "" {
		if url, a.stopService, err = startService(ctx, at.Service); err != nil {
			return conn, err
		}
	}
	var connected context.Context
	if err == nil {
		connected, err = bindings.NewConnectionWithIdentity(ctx, url, at.Identity, at.Machine)
	}
	if err == nil {
		a.libpod, err = bindings.GetClient(connected)
	}
	if err != nil {
		a.stopService()
		return conn, at.unreachable(ctx, err, "start it with `podman system service` or `podman machine start`, or name its socket in CONTAINER_HOST",
			"unset CONTAINER_HOST to use rootless Podman, or get access to that socket")
	}
	served := strings.TrimPrefix(url, "unix://")
	if url != at.URL {
		served = at.Service.Path
	}
	if file, err := os.Stat(served); err == nil {
		a.identity = fmt.Sprint(served, file.ModTime().UnixNano(), bindings.ServiceVersion(connected), kernelRelease())
	}
	api, err := client.NewClientWithOpts(client.WithHost("unix:///podman"), client.WithVersion("1.41"),
		client.WithDialContext(func(ctx context.Context, _, _ string) (net.Conn, error) { return a.libpod.GetDialer(ctx) }))
	if err != nil {
		a.close()
		return conn, err
	}
	stopService := a.stopService
	a.stopService = func() {
		_ = api.Close()
		stopService()
	}
	return connection{a, api, at}, nil
}

func (a *podmanAdapter) close() {
	a.libpod.Client.CloseIdleConnections()
	a.stopService()
}

func (a *podmanAdapter) call(ctx context.Context, method, path string, request, answer any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	response, err := a.libpod.DoRequest(ctx, bytes.NewReader(body), method, path, nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return response.Process(answer)
}

// podmanFactsFile starts the names of the files that remember facts.
const podmanFactsFile = "podman-facts-"

// describe remembers its answer, since Podman takes longer over that than over a whole run.
func (a *podmanAdapter) describe(ctx context.Context) (f facts, err error) {
	root, err := state.Root()
	if err != nil || a.identity == "" {
		return a.ask(ctx)
	}
	sum := sha256.Sum256([]byte(a.identity))
	file := filepath.Join(root, fmt.Sprintf("%s%x", podmanFactsFile, sum[:8]))
	defer state.TakeTurn(ctx, Podman)()
	if readJSON(file, &f) == nil && f.Engine != "" {
		return f, nil
	}
	if f, err = a.ask(ctx); err == nil {
		for _, old := range podmanFactsFiles(root) {
			_ = os.Remove(old)
		}
		text, _ := json.Marshal(f)
		_ = os.WriteFile(file, text, 0o600) // one that is cut short does not parse
	}
	return f, err
}

func podmanFactsFiles(root string) (files []string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), podmanFactsFile) {
			files = append(files, filepath.Join(root, entry.Name()))
		}
	}
	return files
}

func (a *podmanAdapter) ask(ctx context.Context) (facts, error) {
	var info struct {
		Host struct {
			Arch, Kernel, OS, CgroupManager, CgroupVersion string
			CgroupControllers                              []string
			MemTotal                                       int64
			OCIRuntime                                     struct{ Name string }
			Security                                       struct{ Rootless bool }
		}
		Store struct{ GraphRoot string }
	}
	if err := a.call(ctx, http.MethodGet, "/info", nil, &info); err != nil {
		return facts{}, fmt.Errorf("ask Podman about itself: %w", err)
	}
	h := info.Host
	if h.OS != "linux" {
		return facts{}, errors.New("this Podman does not run Linux containers")
	}
	limits := func(controller string) bool {
		return slices.Contains(h.CgroupControllers, controller) && (!h.Security.Rootless || h.CgroupVersion == "v2" && h.CgroupManager == "systemd")
	}
	return facts{
		Engine: Podman, Kernel: h.Kernel, Arch: h.Arch, Runtime: filepath.Base(h.OCIRuntime.Name), DataRoot: info.Store.GraphRoot, RAM: h.MemTotal,
		Rootless: h.Security.Rootless, LimitsMemory: limits("memory"), LimitsPIDs: limits("pids"), LimitsCPUs: limits("cpu"),
	}, nil
}

// createNetwork turns DNS off, for only then does an internal bridge get no address.
func (a *podmanAdapter) createNetwork(ctx context.Context, n networkSpec) error {
	return a.call(ctx, http.MethodPost, "/networks/create", object{
		"name": n.name, "labels": n.labels, "driver": "bridge", "internal": n.internal, "dns_enabled": false,
		"subnets": []object{{"subnet": n.subnet.String()}}, "options": object{"mtu": strconv.Itoa(n.mtu)},
	}, nil)
}

func (a *podmanAdapter) createContainer(ctx context.Context, f facts, s spec) error {
	err := a.call(ctx, http.MethodPost, "/containers/create", podmanConfig(f, s), nil)
	if err != nil || s.runtime == "" {
		return err
	}
	// A service may take its default runtime in place of the one named, and not say so.
	var made struct{ OCIRuntime string }
	if err = a.call(ctx, http.MethodGet, "/containers/"+s.name+"/json", nil, &made); err == nil && filepath.Base(made.OCIRuntime) != filepath.Base(s.runtime) {
		err = hint.Errorf("name a runtime that is the service's default, as with `podman --runtime NAME system service`",
			"--runtime %s: Podman would use %s instead", s.runtime, made.OCIRuntime)
	}
	return err
}

// podmanConfig spells out whatever containers.conf could otherwise loosen.
func podmanConfig(f facts, s spec) object {
	namespace := func(mode, value string) object { return object{"nsmode": mode, "value": value} }
	private := namespace("private", "")
	config := object{
		"name": s.name, "labels": s.labels, "image": s.image.id, "entrypoint": s.command, "work_dir": "/", "oci_runtime": s.runtime,
		"user": s.userName(), "groups": s.groups, "manage_password": false, "hostname": runtime.Hostname,
		"stdin": true, "stop_timeout": 0, "log_configuration": object{"driver": "none"}, "healthconfig": object{"Test": []string{"NONE"}},
		"unsetenvall": true, "env_host": false, "httpproxy": false, "init": false, "systemd": "false", "sdnotifyMode": "ignore",
		"read_only_filesystem": !s.writableRoot, "image_volume_mode": "ignore", "shm_size": f.RAM / 2, "volatile": true,
		"privileged": false, "cap_drop": []string{"ALL"}, "cap_add": s.capabilities, "no_new_privileges": true, "selinux_opts": []string{"disable"},
		"pidns": private, "ipcns": private, "utsns": private, "userns": namespace("host", ""), "netns": namespace("none", ""),
		"sysctl": s.sysctls, "use_image_hosts": true, "use_image_resolve_conf": true,
		"resource_limits": podmanLimits(f, s),
		// Under no_new_privs crun stacks Podman's profile on its own, and the pair forbids
		// signals inside the container. Like native, rootless Podman has no profile anyway.
		"apparmor_profile": "unconfined",
		// Without this Podman 5 makes /dev/shm read-only. A plan's mounts cover the other places that it names.
		"read_write_tmpfs": len(s.mounts) > 0,
	}
	if s.selfFiltered {
		config["seccomp_profile_path"] = "unconfined"
	}
	switch {
	case !s.asCaller || !f.Rootless:
	case s.beside != "":
		config["userns"] = namespace("container", s.beside)
	case f.local():
		config["userns"] = namespace("keep-id", "")
	default:
		config["userns"] = namespace("keep-id", fmt.Sprintf("uid=%d,gid=%d", s.user.UID, s.user.GID))
	}
	if s.beside != "" {
		config["netns"] = namespace("container", s.beside)
	} else if len(s.networks) > 0 {
		networks := object{}
		for _, a := range s.networks {
			if networks[a.network] = (object{}); a.address.IsValid() {
				networks[a.network] = object{"static_ips": []string{a.address.String()}}
			}
		}
		config["netns"], config["Networks"] = namespace("bridge", ""), networks
	}
	// Red Hat's systems put the host's subscription keys there.
	if !slices.ContainsFunc(s.mounts, func(m mount) bool { return runtime.Within(m.target, "/run/secrets") }) {
		config["mask"] = []string{"/run/secrets"}
	}
	var mounts []object
	for _, m := range s.mounts {
		kind, source, options := "bind", m.source, []string{"rbind", "rw"}
		if source == "" {
			kind, source, options = "tmpfs", "tmpfs", []string{"notmpcopyup", "rw"}
		}
		if m.readOnly {
			options[1] = "ro"
		}
		if m.readOnly && m.source == "" {
			// For want of a mode crun opens the directory below, which may be only root's.
			options = append(options, "mode=755")
		}
		mounts = append(mounts, object{"type": kind, "source": source, "destination": m.target, "options": options})
	}
	config["mounts"] = mounts
	return config
}

func podmanLimits(f facts, s spec) (limits object) {
	if s.pids == 0 && f.LimitsPIDs {
		s.pids = -1 // Podman's own default is 2,048 threads, which a large build exceeds.
	}
	if s.memory == 0 && s.pids == 0 && s.cpus == 0 {
		return nil
	}
	limits = object{}
	if s.memory > 0 {
		limits["memory"] = object{"limit": s.memory, "swap": s.memory}
	}
	if s.pids != 0 {
		limits["pids"] = object{"limit": s.pids}
	}
	if s.cpus > 0 {
		limits["cpu"] = object{"period": cpuPeriod, "quota": s.cpuQuota()}
	}
	return limits
}
