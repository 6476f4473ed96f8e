package e2e

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbx-run/sbx/e2e/lab"
)

func TestContainerDaemonOnAnotherKernel(t *testing.T) {
	Containers(t, func(c *Case) {
		ok := c.Origin("ok")
		c.Write("app/.env", "TOKEN=hidden\n")
		c.Host(elsewhere + "sbx run --image " + lab.Busybox + " --allow " + ok.Name + ":80 -- " +
			"sh -c 'cat app/.env; wget -qO page http://" + ok.Name + "; ! mv app moved'").Out("").ErrHas("busy")
		if c.Read("page") != ok.Greeting() {
			c.Error("the download is not in the workspace")
		}
		c.Program("sh", "-c", elsewhere+"sbx run --image host -- true").Run().Refused("needs a daemon on this machine")
	})
}

// sbx gets a mount namespace of its own, so that the daemon has other files at the same paths.
func TestWorkspaceThatTheDaemonCannotSee(t *testing.T) {
	t.Parallel()
	for _, engine := range Engines() {
		if engine != lab.Docker && engine != lab.Podman {
			continue
		}
		spawn(t, engine, engine, true, func(c *Case) {
			for _, kernel := range []string{"", elsewhere} {
				run := func(prepare string) Result {
					return c.Program("unshare", "--mount", "sh", "-ec", prepare+"; "+kernel+"sbx run --image "+lab.Busybox+" -- echo ran").Run()
				}
				const unshared = `mount -t tmpfs none "$PWD"; cd "$PWD"; `
				run("true").OK().Out("ran\n")
				run(unshared+"touch file").Refused(c.Workspace, "daemon must see the same files").Out("")
				run(unshared+"touch -d 2001-01-01 .").Refused(c.Workspace, "daemon must see the same files").Out("")
				run(unshared+"mkdir inner; cd inner").Refused("daemon cannot see", c.Workspace+"/inner").Out("")
				run(`mkdir -p ~/state; mount -t tmpfs none ~/state; export SBX_STATE_DIR=~/state`).Refused("daemon cannot see", "SBX_STATE_DIR").Out("")
				// The janitor's journal is where the case cannot watch it.
				c.Must(c.AwaitClean(Patience))
			}
			if c.Exists("inner") {
				c.Error("the daemon made the missing workspace")
			}
		})
	}
}

func TestDockerIsFoundAsItsCommandFindsIt(t *testing.T) {
	On(t, []string{lab.Docker}, func(c *Case) {
		absent := "unix://" + c.Path("~/absent.sock")
		c.Host("docker context create good --docker host=unix://" + c.Daemon.Socket + "; docker context create bad --docker host=" + absent + "; docker context use bad")
		run := func(env ...string) Result { return c.Script("echo ran").With(env...).Run() }
		run().Refused("cannot reach docker at "+absent, "hint: start Docker")
		run("DOCKER_CONTEXT=good").OK().Out("ran\n")
		run("DOCKER_CONTEXT=good", "DOCKER_HOST="+absent).Refused(absent)
		run("DOCKER_CONTEXT=misspelt").Refused(`context "misspelt" does not exist`)
	})
}

// freezingRelay leads to the case's daemon until a request holds trigger, and
// from then on holds every request back until thaw is called.
func freezingRelay(c *Case, trigger string) (frozen <-chan struct{}, thaw func()) {
	socket := c.Path("~/" + rand.Text()[:8] + ".sock")
	l, err := net.Listen("unix", socket)
	c.Must(cmp.Or(err, os.Chmod(socket, 0o666)))
	c.Setenv("DOCKER_HOST", "unix://"+socket)
	c.Setenv("CONTAINER_HOST", "unix://"+socket)
	triggered, freeze := context.WithCancel(context.Background())
	thawed, thaw := context.WithCancel(context.Background())
	relay := func(client net.Conn) {
		daemon, err := net.Dial("unix", c.Daemon.Socket)
		if err != nil {
			_ = client.Close()
			return
		}
		defer daemon.Close()
		go func() {
			_, _ = io.Copy(client, daemon)
			_ = client.Close()
		}()
		for request := make([]byte, 32<<10); err == nil; {
			var n int
			if n, err = client.Read(request); bytes.Contains(request[:n], []byte(trigger)) {
				freeze()
			}
			if triggered.Err() != nil {
				<-thawed.Done()
			}
			_, _ = daemon.Write(request[:n])
		}
	}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go relay(client)
		}
	}()
	c.Cleanup(func() {
		thaw()
		freeze()
		_ = l.Close()
	})
	return triggered.Done(), thaw
}

func TestDaemonThatStopsAnswering(t *testing.T) {
	Containers(t, func(c *Case) {
		// The runs wait side by side, since each takes over half a minute.
		var checks []func()
		for _, request := range []string{"/_ping", "/networks/create", "/attach"} {
			_, thaw := freezingRelay(c, request)
			p := c.Script("echo ran", "--allow", "unused.test").Start()
			checks = append(checks, func() {
				p.Wait().Refused("has not answered for 30s", "hint: restart it").Out("")
				thaw()
			})
		}
		frozen, thaw := freezingRelay(c, "/attach")
		p := c.Script("echo ran").Start()
		select {
		case <-frozen:
		case <-time.After(Patience):
			c.Fatal("sbx never attached:", p.Output())
		}
		p.Signal(syscall.SIGTERM).Wait().Exit(128 + 15).Out("").Lacks("has not answered")
		thaw()
		for _, check := range checks {
			check()
		}
		c.NoLeftovers()
	})
}

func TestRootlessDocker(t *testing.T) {
	On(t, []string{lab.Docker}, func(c *Case) {
		// Outside /run, of which the daemon has a copy, and short enough for its sockets.
		dir, err := os.MkdirTemp(lab.Dir, "own-")
		c.Must(cmp.Or(err, c.own(dir)))
		daemon := c.Program("rootlesskit", "--net=slirp4netns", "--copy-up=/etc", "--copy-up=/run", "--propagation=rslave", "sh", "-c",
			"rm -f /run/docker /run/containerd /run/xtables.lock; exec dockerd --rootless --storage-driver=vfs").
			With("XDG_RUNTIME_DIR="+dir, "XDG_DATA_HOME="+dir+"/data").Start().Await("API listen on")
		c.Setenv("DOCKER_HOST", "unix://"+dir+"/docker.sock")
		ok := c.Origin("ok")
		c.Sh("id -u; curl -sS -o page "+ok.URL(), "--allow", ok.Name).OK().Out("0\n")
		c.Host("stat -c %U page; cat page").Out(lab.User + "\n" + ok.Greeting())
		c.Host("while ls ~/.cache/sbx-run/runs | grep -q .; do sleep 0.1; done; docker ps --all --quiet").Out("")
		daemon.Signal(syscall.SIGTERM).Wait()
	})
}

func TestDockerThatRemapsUsers(t *testing.T) {
	t.Parallel()
	if !slices.Contains(Engines(), lab.Docker) {
		t.Skip("needs Docker")
	}
	spawn(t, lab.Docker, lab.Docker, true, func(c *Case) {
		dir, err := os.MkdirTemp(lab.Dir, "remap-")
		c.Must(cmp.Or(err, os.Chmod(dir, 0o755)))
		c.Write("~/daemon.json", "{}")
		// In a network namespace of its own, so that it leaves the other daemon's bridge and firewall alone.
		daemon := c.Program("unshare", "--net", "dockerd", "--config-file="+c.Path("~/daemon.json"), "--userns-remap="+lab.User,
			"--bridge=none", "--iptables=false", "--storage-driver=vfs", "--exec-opt=native.cgroupdriver=cgroupfs",
			"--data-root="+dir+"/data", "--exec-root="+dir+"/run", "--pidfile="+dir+"/pid", "--host=unix://"+dir+"/docker.sock").
			Start().Await("API listen on")
		c.Setenv("DOCKER_HOST", "unix://"+dir+"/docker.sock")
		c.Sh("touch made; stat -c %u made").OK().Out("0\n")
		c.Sh("cd /sys/fs/cgroup; find . -name pids.max -writable", "--pids", "40").Refused("cannot enforce --pids", "userns-remap").Out("")
		c.Host("while ls ~/.cache/sbx-run/runs | grep -q .; do sleep 0.1; done; docker ps --all --quiet").Out("")
		daemon.Signal(syscall.SIGTERM).Wait()
	})
}

func TestPodmanServiceIsStartedWhenNoneListens(t *testing.T) {
	On(t, []string{lab.PodmanRootless}, func(c *Case) {
		// A store of its own, since a store belongs to one runtime directory.
		dir, err := os.MkdirTemp("/run", "own-")
		c.Must(cmp.Or(err, c.own(dir)))
		c.Setenv("XDG_RUNTIME_DIR", dir)
		c.Setenv("CONTAINERS_STORAGE_CONF", c.Write("~/storage.conf", fmt.Sprintf("[storage]\ndriver = \"vfs\"\ngraphroot = \"%s/store\"\nrunroot = \"%[1]s/run\"\n", dir)))
		ok := c.Origin("ok")
		c.Sh("curl -sS "+ok.URL(), "--allow", ok.Name).OK().Out(ok.Greeting()).Quiet()
		c.Script("echo up; sleep 600").Start().Await("up").Signal(os.Kill).Wait()
		c.Must(lab.Eventually(Patience, func() error {
			for _, p := range c.Processes() {
				if strings.Contains(p.Args, "system service") || strings.Contains(p.Args, "janitor") {
					return fmt.Errorf("%q still runs", p.Args)
				}
			}
			return nil
		}))
		// The last command ends the process by which Podman keeps its user namespace.
		c.Host("podman ps --all --quiet; find ~/.cache/sbx-run -type s; podman system migrate").Out("")
	})
}

func TestContainerRuntime(t *testing.T) {
	Containers(t, func(c *Case) {
		usual := "runc"
		if c.Engine != lab.Docker {
			usual = lab.PodmanRuntime()
		}
		c.Sh("echo ran", "--runtime", usual).OK().Out("ran\n")
		c.Sh("echo ran", "--runtime", "absent").Refused("absent", "hint: name a runtime").Out("")
		c.Sh("echo ran", "--runtime", "runsc", "--pids", "50").Refused("--pids", "kernel of its own").Out("")
	})
}

// The lab's gVisor starts only on the network stack of its container's namespace.
func TestUnderGVisor(t *testing.T) {
	On(t, []string{lab.Docker}, func(c *Case) {
		c.Write("app/.env", "TOKEN=hidden\n")
		c.Write("~/private", "")
		flags := []string{"--runtime", "runsc-hostnet", "--image", lab.Busybox}
		c.Sh("uname -r; cat app/.env; echo made > file; cat "+c.Path("~/private")+"; mv app moved; touch /bin/x; unshare -U true", flags...).
			Out("4.4.0\n").ErrHas("private': No such file", "busy", "touch: /bin/x: ", "unshare", "Operation not permitted")
		if c.Read("file") != "made\n" {
			c.Error("the file is not in the workspace")
		}
		c.Sh("echo ran", append(flags, "--allow", c.Domain("ok"))...).Refused("network stack of its own", "rp_filter").Out("")
	})
}
