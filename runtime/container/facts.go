package container

import (
	"cmp"
	"errors"
	"os"
	goruntime "runtime"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// facts are what a daemon says of itself.
type facts struct {
	Engine string
	Kernel string
	Arch   string // as Go spells it
	// Runtime is the default one.
	Runtime  string
	DataRoot string
	RAM      int64

	Rootless bool
	// Remapped says that containers get other user numbers unless they opt out.
	Remapped bool
	// Desktop is Docker Desktop, whose daemon has a file system of its own even under WSL.
	Desktop bool

	LimitsMemory, LimitsPIDs, LimitsCPUs bool
}

// local reports whether the daemon runs on this machine. If that is mistaken,
// the guest finds other inodes than it was told, and refuses.
func (f facts) local() bool {
	return !f.Desktop && f.Arch == goruntime.GOARCH && f.Kernel == kernelRelease()
}

// sharesKernel reports whether the runtime's containers run on the host's own
// kernel, and not in a VM or under gVisor.
func (f facts) sharesKernel(name string) bool { return f.local() && f.usesNamespaces(name) }

func (f facts) usesNamespaces(name string) bool {
	return slices.Contains([]string{"runc", "crun", "youki", "nvidia", "io.containerd.runc.v2"}, cmp.Or(name, f.Runtime))
}

// caller returns the user inside a container who owns the caller's files.
func (f facts) caller() runtime.User {
	desktopOnLinux := f.Desktop && goruntime.GOOS == "linux" && f.Kernel != kernelRelease()
	if f.Engine == Docker && f.Rootless || desktopOnLinux {
		return runtime.User{}
	}
	return runtime.User{UID: os.Getuid(), GID: os.Getgid()}
}

// chooseImage returns an image's name, hostImage, or "" for the default image.
func (f facts) chooseImage(policy profiles.Policy) (string, error) {
	switch {
	case policy.Image == "" && policy.Setup == "" && f.local():
		return hostImage, nil
	case policy.Image != hostImage:
		return policy.Image, nil
	case policy.Setup != "":
		return "", hint.Errorf("name another image, or drop --image to get the default one", "--setup cannot change --image host, whose files are the host's own")
	case !f.local():
		return "", hint.Errorf("name another image, or drop --image to get the default one", "--image host needs a daemon on this machine, and %s's is elsewhere", f.Engine)
	}
	return hostImage, nil
}

// ownsCgroup reports whether the command could write its own limits. A daemon
// that remaps users leaves cgroups writable even in a container that opts out.
func (f facts) ownsCgroup() bool { return f.Remapped && f.caller().UID == 0 }

// A limit is a capability, and the flag that needs it.
type limit struct {
	runtime.Capability
	flag   string
	wanted bool
}

func (f facts) limits(policy profiles.Policy) []limit {
	missing := func(enforced bool) string {
		switch {
		case f.ownsCgroup():
			return "with userns-remap it mounts a container's cgroup writable, so root could lift the limit"
		case enforced:
			return ""
		case f.Rootless:
			return "a rootless daemon needs cgroup v2, with that controller delegated by systemd"
		}
		return "its kernel lacks that cgroup controller"
	}
	pids := missing(f.LimitsPIDs)
	if !f.usesNamespaces(policy.Runtime) {
		pids = "the runtime " + cmp.Or(policy.Runtime, f.Runtime) + " has a kernel of its own, whose processes the limit does not count"
	}
	return []limit{
		{runtime.Capability{Name: runtime.CapMemory, Missing: missing(f.LimitsMemory)}, "--memory", policy.Memory > 0},
		{runtime.Capability{Name: runtime.CapPIDs, Missing: pids}, "--pids", policy.PIDs > 0},
		{runtime.Capability{Name: runtime.CapCPUs, Missing: missing(f.LimitsCPUs)}, "--cpus", policy.CPUs > 0},
	}
}

// refuseLimits is needed because daemons only warn of a limit that they drop.
func (f facts) refuseLimits(policy profiles.Policy) error {
	next := "use --engine docker or podman with a rootful daemon and its usual runtime, or drop the limit"
	if f.ownsCgroup() {
		next = "run sbx as an ordinary user, or use --engine native"
	}
	var errs []error
	for _, l := range f.limits(policy) {
		if l.wanted && l.Missing != "" {
			errs = append(errs, hint.Errorf(next, "%s cannot enforce %s here: %s", f.Engine, l.flag, l.Missing))
		}
	}
	return errors.Join(errs...)
}

func goArch(machine string) string {
	return strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(machine)
}
