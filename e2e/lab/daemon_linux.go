package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The engines that a lab can provide.
const (
	Native         = "native"
	Docker         = "docker"
	Podman         = "podman"
	PodmanRootless = "podman-rootless"
)

// podmanVar names a prefix, such as a conda environment, whose Podman replaces the system's.
const podmanVar = "SBX_TEST_PODMAN"

// PodmanRuntime is the OCI runtime that Podman's services use.
func PodmanRuntime() string { return cmp.Or(os.Getenv("SBX_TEST_PODMAN_RUNTIME"), "runc") }

// A Daemon is a real container engine that runs in the lab.
type Daemon struct {
	Socket string
	Log    string // the file that holds its output

	args   []string
	asUser bool
	client *http.Client
	cmd    *exec.Cmd
}

// Daemon returns a container engine, which is started on first use and has [Busybox].
func (l *Lab) Daemon(engine string) (*Daemon, error) {
	l.mu.Lock()
	if l.daemons[engine] == nil {
		l.daemons[engine] = sync.OnceValues(func() (*Daemon, error) { return newDaemon(engine) })
	}
	start := l.daemons[engine]
	l.mu.Unlock()
	return start()
}

func newDaemon(engine string) (*Daemon, error) {
	d := &Daemon{Log: filepath.Join(Dir, engine+".log"), asUser: engine == PodmanRootless}
	var err error
	switch engine {
	case Docker:
		d.Socket, d.args = "/run/docker.sock", []string{"dockerd"}
		err = replaceFile("/etc/docker/daemon.json", fmt.Sprintf(dockerConfig, User))
	case Podman, PodmanRootless:
		d.Socket = "/run/podman/podman.sock"
		if d.asUser {
			d.Socket = runtimeDir + "/podman/podman.sock"
		}
		d.args = []string{"podman", "system", "service", "--time=0", "unix://" + d.Socket}
		err = configurePodman()
	default:
		err = fmt.Errorf("unknown engine %q: choose from native, docker, podman and podman-rootless", engine)
	}
	if err != nil {
		return nil, err
	}
	d.client = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", d.Socket)
	}}}
	if err := d.start(); err != nil {
		return nil, err
	}
	return d, d.importBusybox()
}

const dockerConfig = `{
	"group": %q, "exec-opts": ["native.cgroupdriver=cgroupfs"],
	"runtimes": {"runsc": {"path": "runsc"}, "runsc-hostnet": {"path": "runsc", "runtimeArgs": ["--network=host"]}}
}`

const rootlessConfig = "/etc/containers/rootless.conf"

const podmanConfig = `[containers]
default_ulimits = ["nofile=%d:%[1]d", "nproc=4096:4096"]
[network]
network_backend = "netavark"
network_config_dir = "/etc/containers/networks"
default_rootless_network_cmd = "slirp4netns"
[engine]
runtime = %[2]q
cgroup_manager = "cgroupfs"
events_logger = "file"
`

// The rootless store has a fixed place so that a service which sbx starts from
// a fresh home finds the same images.
const podmanStorage = `[storage]
driver = "overlay"
runroot = "/run/containers/storage"
graphroot = "/var/lib/containers/storage"
rootless_storage_path = "` + userHome + `/storage"
`

var configurePodman = sync.OnceValue(func() error {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	config := fmt.Sprintf(podmanConfig, files.Max, PodmanRuntime())
	if prefix := os.Getenv(podmanVar); prefix != "" {
		config += fmt.Sprintf("helper_binaries_dir = [%q, \"/usr/libexec/podman\", \"/usr/lib/podman\"]\nconmon_path = [%q]\n", prefix+"/lib/podman", prefix+"/bin/conmon")
		// Such a build looks for its configuration under its own prefix.
		err := errors.Join(mount("/etc/containers", prefix+"/etc/containers", "", syscall.MS_BIND, ""), os.Symlink(prefix+"/bin/podman", Bin+"/podman"))
		if err != nil {
			return err
		}
	}
	return errors.Join(
		replaceFile("/etc/containers/containers.conf", config),
		replaceFile(rootlessConfig, strings.Replace(config, "/etc/containers", userHome, 1)),
		replaceFile("/etc/containers/storage.conf", podmanStorage),
		os.MkdirAll("/run/podman", 0o755),
		os.MkdirAll(runtimeDir+"/podman", 0o755), os.Chown(runtimeDir+"/podman", UID, UID),
	)
})

func (d *Daemon) start() error {
	output, err := os.OpenFile(d.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command("env", d.args...) // env finds the program in the daemon's own PATH.
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", output, output
	cmd.Env = []string{"PATH=" + Bin + ":" + systemPath, "HOME=" + Dir + "/system"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if d.asUser {
		cmd.Env = append(cmd.Env, "HOME="+userHome, "XDG_RUNTIME_DIR="+runtimeDir, "CONTAINERS_CONF="+rootlessConfig)
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: UID, Gid: UID}
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	d.cmd = cmd
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	var ping error
	_ = Eventually(2*time.Minute, func() error {
		_, ping = d.Request(http.MethodGet, "/_ping", nil)
		select {
		case <-exited:
			return nil
		default:
			return ping
		}
	})
	if ping != nil {
		said, _ := os.ReadFile(d.Log)
		return fmt.Errorf("%s did not start (`make setup` installs it): %w\n%s", d.args[0], ping, said[max(0, len(said)-4096):])
	}
	return errors.Join(os.Chown(d.Socket, -1, UID), os.Chmod(d.Socket, 0o660), os.Chmod(filepath.Dir(d.Socket), 0o755))
}

// Restart stops the daemon as a service manager would and starts it again.
func (d *Daemon) Restart() error {
	group := -d.cmd.Process.Pid // Rootless Podman is two processes.
	if err := syscall.Kill(group, syscall.SIGTERM); err != nil {
		return err
	}
	err := Eventually(time.Minute, func() error {
		if syscall.Kill(group, 0) == nil {
			return fmt.Errorf("%s does not stop", d.args[0])
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.start()
}

// Request calls the daemon's Docker API and returns the body of a successful answer.
func (d *Daemon) Request(method, path string, body io.Reader) ([]byte, error) {
	request, err := http.NewRequest(method, "http://daemon"+path, body)
	if err != nil {
		return nil, err
	}
	response, err := d.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}
