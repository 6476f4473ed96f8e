package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Login is a fresh home, workspace and environment in which sbx uses one engine.
type Login struct {
	ID        int
	UID       int
	Home      string
	Workspace string // an empty directory in Home
	Env       []string
	Daemon    *Daemon // nil for the native engine

	lab    *Lab
	dir    string
	mounts []string
}

// NewLogin makes a login for uid, which is [UID] or 0, and starts the engine's daemon.
func (l *Lab) NewLogin(engine string, uid int) (*Login, error) {
	l.mu.Lock()
	l.logins++
	id := l.logins
	l.mu.Unlock()

	dir := fmt.Sprintf("%s/login/%d", Dir, id)
	g := &Login{ID: id, UID: uid, Home: dir + "/home", Workspace: dir + "/home/work", lab: l, dir: dir}
	name := User
	if uid == 0 {
		name = "root"
	}
	g.Env = []string{
		"PATH=" + l.path, "HOME=" + g.Home, "TMPDIR=" + dir + "/tmp", "USER=" + name, "LOGNAME=" + name,
		"LANG=C.UTF-8", "TERM=xterm", "NODE_EXTRA_CA_CERTS=" + CAFile,
		"SBX_ENGINE=" + strings.TrimSuffix(engine, "-rootless"),
	}
	if engine != Native {
		var err error
		if g.Daemon, err = l.Daemon(engine); err != nil {
			return nil, err
		}
	}
	switch engine {
	case Podman:
		g.Env = append(g.Env, "CONTAINER_HOST=unix://"+g.Daemon.Socket)
	case PodmanRootless:
		g.Env = append(g.Env, "XDG_RUNTIME_DIR="+runtimeDir, "CONTAINERS_CONF="+rootlessConfig)
	}
	for _, own := range []string{g.Home, g.Workspace, dir + "/tmp"} {
		if err := errors.Join(os.MkdirAll(own, 0o755), os.Chown(own, uid, uid)); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// Command prepares a program to run as the login's user, in its workspace and
// in a session of its own. The program is looked up in the login's PATH.
func (g *Login) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(g.lookPath(name), args...)
	cmd.Dir, cmd.Env = g.Workspace, slices.Clone(g.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: uint32(g.UID), Gid: uint32(g.UID)}}
	return cmd
}

func (g *Login) lookPath(name string) string {
	for _, variable := range slices.Backward(g.Env) {
		if list, ok := strings.CutPrefix(variable, "PATH="); ok && !strings.Contains(name, "/") {
			for _, dir := range filepath.SplitList(list) {
				if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
					return path
				}
			}
		}
	}
	return name
}

// Mount shows a directory of the machine at target, read-only, until the login is closed.
func (g *Login) Mount(source, target string) error {
	if out, err := g.Command("mkdir", "-p", target).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	// The copy is read-only before it is attached, and so wherever it propagates.
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return &os.PathError{Op: "open_tree", Path: source, Err: err}
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return &os.PathError{Op: "mount_setattr", Path: source, Err: err}
	}
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &os.PathError{Op: "move_mount", Path: target, Err: err}
	}
	g.mounts = append(g.mounts, target)
	return nil
}

// ShrinkDisk moves the login, which must be new, to a file system of a size such as "4m".
func (g *Login) ShrinkDisk(size string) error {
	if err := mount("tmpfs", g.Home, "tmpfs", 0, fmt.Sprintf("size=%s,mode=755,uid=%d,gid=%[2]d", size, g.UID)); err != nil {
		return err
	}
	g.mounts = append(g.mounts, g.Home)
	return errors.Join(os.Mkdir(g.Workspace, 0o755), os.Chown(g.Workspace, g.UID, g.UID))
}

// InstallRust gives the login the caller's rustup toolchain in its usual place
// under home. Where there is no rustup, the system's cargo has to serve.
func (g *Login) InstallRust() error {
	rustup, err := exec.LookPath("rustup")
	if err != nil {
		_, err = exec.LookPath(g.lookPath("cargo"))
		return err
	}
	home, err := exec.Command(rustup, "show", "home").Output()
	if err != nil {
		return fmt.Errorf("rustup show home: %w", err)
	}
	bin := g.Home + "/.cargo/bin"
	g.Env = append(g.Env, "PATH="+bin+":"+g.lab.path)
	return errors.Join(g.Mount(filepath.Dir(rustup), bin), g.Mount(strings.TrimSpace(string(home)), g.Home+"/.rustup"))
}

// Close removes the login's files.
func (g *Login) Close() error {
	for _, target := range slices.Backward(g.mounts) {
		if err := unix.Unmount(target, unix.MNT_DETACH); err != nil {
			return &os.PathError{Op: "unmount", Path: target, Err: err}
		}
	}
	return os.RemoveAll(g.dir)
}
