package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// The ordinary user, who exists only in the lab.
const (
	User = "tester"
	UID  = 4321
)

const (
	// Dir holds the lab's files. It is not /home, which may hold the checkout.
	Dir = "/srv"
	// Bin is first in every login's PATH.
	Bin = Dir + "/bin"

	userHome   = Dir + "/home/" + User
	runtimeDir = "/run/user/4321"
	systemPath = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
)

// A Lab is the closed world that [Main] makes. It is safe for concurrent use.
type Lab struct {
	*internet
	*resolver
	*authority

	path string

	mu       sync.Mutex
	logins   int
	daemons  map[string]func() (*Daemon, error)
	reported map[string]bool
}

func furnish(scratch string, opts Options) (*Lab, error) {
	l := &Lab{path: loginPath(), daemons: map[string]func() (*Daemon, error){}, reported: map[string]bool{}}
	syscall.Umask(0o022)
	err := errors.Join(os.Unsetenv(stageVar), os.Setenv("PATH", os.Getenv("PATH")+":"+systemPath), os.Setenv("SSL_CERT_FILE", Bundle))
	if err != nil {
		return nil, err
	}
	if err := mountAll(scratch, opts.OnDisk); err != nil {
		return nil, err
	}
	if err := addUser(); err != nil {
		return nil, err
	}
	if l.internet, err = newInternet(); err != nil {
		return nil, err
	}
	if l.resolver, err = newResolver(l.internet); err != nil {
		return nil, err
	}
	l.authority, err = newAuthority()
	return l, err
}

// loginPath is the system's PATH plus the caller's Go and Node.js.
func loginPath() string {
	dirs := filepath.SplitList(Bin + ":" + systemPath)
	for _, tool := range []string{"go", "node"} {
		if path, err := exec.LookPath(tool); err == nil && !slices.Contains(dirs, filepath.Dir(path)) {
			dirs = slices.Insert(dirs, 1, filepath.Dir(path))
		}
	}
	return strings.Join(dirs, ":")
}

func mountAll(scratch string, onDisk bool) error {
	// Nothing may be mounted before this succeeds, or it would show on the machine.
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	tmpfs := func(dir, mode string) error { return mount("tmpfs", dir, "tmpfs", 0, "mode="+mode) }
	private := func(dir string, mode os.FileMode) error {
		own := filepath.Join(Dir, "system", dir)
		return errors.Join(os.MkdirAll(own, 0o755), os.Chmod(own, mode), os.MkdirAll(dir, 0o755), mount(own, dir, "", unix.MS_BIND, ""))
	}
	for _, step := range []func() error{
		func() error { return mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "") },
		mountCgroups,
		func() error {
			if onDisk {
				return errors.Join(os.Chmod(scratch, 0o755), mount(scratch, Dir, "", unix.MS_BIND, ""))
			}
			return tmpfs(Dir, "755")
		},
		func() error { return errors.Join(os.Mkdir(Bin, 0o755), os.Mkdir(Dir+"/system", 0o755)) },
		func() error { return run("cp", "-a", "/etc", Dir+"/system") },
		func() error { return private("/etc", 0o755) },
		func() error { return private("/var/tmp", os.ModeSticky|0o777) },
		func() error { return private("/var/lib/containers", 0o755) },
		func() error { return private("/var/lib/docker", 0o755) },
		func() error { return errors.Join(tmpfs("/run", "755"), tmpfs("/dev/shm", "1777")) },
		// Rootless Podman opens /dev/net/tun, which is open to all on most machines.
		func() error { return errors.Join(os.MkdirAll("/dev/net", 0o755), tmpfs("/dev/net", "755")) },
		func() error { return run("mknod", "-m", "666", "/dev/net/tun", "c", "10", "200") },
		// As under systemd. Later mounts then reach rootless Podman's namespace.
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") },
		func() error { return unix.Sethostname([]byte("lab")) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func addUser() error {
	subordinate := User + ":200000:65536\n"
	return errors.Join(
		appendFile("/etc/passwd", fmt.Appendf(nil, "%s:x:%d:%[2]d:Lab Tester:%s:/bin/bash\n", User, UID, userHome)),
		appendFile("/etc/group", fmt.Appendf(nil, "%s:x:%d:\n", User, UID)),
		appendFile("/etc/shadow", []byte(User+":*:20000::::::\n")),
		replaceFile("/etc/subuid", subordinate),
		replaceFile("/etc/subgid", subordinate),
		os.MkdirAll(userHome, 0o755), os.Chown(userHome, UID, UID),
		os.MkdirAll(runtimeDir, 0o755), os.Chown(runtimeDir, UID, UID), os.Chmod(runtimeDir, 0o700),
	)
}

// Install copies an executable into [Bin], where the ordinary user can run it.
func (*Lab) Install(name, executable string) error {
	return run("install", "-m", "755", executable, filepath.Join(Bin, name))
}

func mount(source, target, kind string, flags uintptr, data string) error {
	if err := unix.Mount(source, target, kind, flags, data); err != nil {
		return &os.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}

func run(name string, args ...string) error {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, out)
	}
	return nil
}

// replaceFile unlinks first: a link in the lab's /etc may lead to a real file of the machine.
func replaceFile(path, content string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path), os.WriteFile(path, []byte(content), 0o644))
}

func appendFile(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
