package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

// Ways in which a machine keeps bubblewrap from starting. Root runs the line in
// a mount namespace of the one command.
var brokenMachines = []struct {
	name, damage string
	says         []string
}{
	{"no-bubblewrap", `mount --bind /dev/null "$(command -v bwrap)"`, []string{"bubblewrap", "install"}},
	{"masked-proc", "mount -t tmpfs -o ro masked /proc/irq", []string{"/proc", "systempaths=unconfined"}},
	// A test cannot load an AppArmor policy, so Ubuntu's sysctl is planted and a script says what bubblewrap says there.
	{"apparmor-loopback", bwrapSaying("loopback: Failed RTM_NEWADDR: Operation not permitted"), []string{"RTM_NEWADDR", "AppArmor"}},
	{"apparmor-uid-map", bwrapSaying("setting up uid map: Permission denied"), []string{"uid map", "AppArmor"}},
}

func bwrapSaying(message string) string {
	return fmt.Sprintf(`mount -t tmpfs sysctl /proc/sys/kernel; echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
		f=$(mktemp -p /run); printf '#!/bin/sh\necho "bwrap: %s" >&2; exit 1\n' > $f; chmod 755 $f; mount --bind $f "$(command -v bwrap)"`, message)
}

func onBrokenMachine(c *Case, damage string, args ...string) *Cmd {
	script := fmt.Sprintf(`%s; exec setpriv --reuid %d --regid %[2]d --clear-groups sbx "$@"`, damage, c.UID)
	cmd := c.Program("unshare", append([]string{"--mount", "--propagation", "slave", "sh", "-ec", script, "sh"}, args...)...)
	cmd.SysProcAttr.Credential = nil
	return cmd
}

func TestBubblewrapCannotStart(t *testing.T) {
	Native(t, func(c *Case) {
		onBrokenMachine(c, ":", "run", "--", "true").Run().OK()
		for _, machine := range brokenMachines {
			c.Sub(machine.name, func(c *Case) {
				onBrokenMachine(c, machine.damage, "run", "--", "touch", "ran").Run().
					Refused(machine.says...).ErrHas("sbx: hint: ").Check(!c.Exists("ran"), "the command not to run")
				probe := onBrokenMachine(c, machine.damage, "probe").Run().ErrHas(machine.says...)
				probe.Check(probe.Status != 0, "the probe to fail")
			})
		}
	})
}

func TestAutoMovesOnToAContainerEngine(t *testing.T) {
	Containers(t, func(c *Case) {
		if c.Engine != lab.Docker {
			c.Setenv("DOCKER_HOST", "unix://"+c.Path("~/no-docker.sock"))
		}
		args := []string{"run", "--engine", "auto", "--", "sh", "-c", "cat; echo $SANDBOX"}
		c.Sbx(args...).Input("input\n").Run().OK().Out("input\nnative\n")
		for _, machine := range brokenMachines[:3] {
			// The attempt that failed has not used up the input.
			onBrokenMachine(c, machine.damage, args...).Input("input\n").Run().OK().Out("input\n" + strings.TrimSuffix(c.Engine, "-rootless") + "\n")
		}
	})
}

func TestNoUsableEngine(t *testing.T) {
	Once(t, func(c *Case) {
		absent, closed := c.Path("~/absent.sock"), c.Path("~/root-only.sock")
		listener, err := net.Listen("unix", closed)
		c.Must(err)
		defer listener.Close()
		for socket, cause := range map[string]string{absent: absent, closed: "ermission denied"} {
			c.Setenv("DOCKER_HOST", "unix://"+socket)
			c.Setenv("CONTAINER_HOST", "unix://"+socket)
			c.Sh("touch ran", "--engine", "docker").Refused(cause, "sbx: hint: ")
			c.Sh("touch ran", "--engine", "podman").Refused(cause, "sbx: hint: ")
			onBrokenMachine(c, brokenMachines[0].damage, "run", "--engine", "auto", "--", "touch", "ran").Run().
				Refused("bubblewrap", "docker", "podman", "sbx: hint: ").Check(!c.Exists("ran"), "the command not to run")
		}
	})
}

// The settings that the hint names are enough for a job in a container, and each is needed.
func TestNativeInsideAContainer(t *testing.T) {
	On(t, []string{lab.Docker}, func(c *Case) {
		needed := []string{"seccomp=unconfined", "systempaths=unconfined"}
		run := func(user string, settings ...string) Result {
			args := []string{"run", "--rm", "--network=none", "--user", user, "-e", "HOME=/job", "--tmpfs", "/job:mode=777", "--tmpfs", "/work:mode=777", "--tmpfs", "/tmp", "-w", "/work"}
			// Needed too where the host has AppArmor. Elsewhere it changes nothing.
			for _, setting := range append(settings, "apparmor=unconfined") {
				args = append(args, "--security-opt", setting)
			}
			for _, dir := range []string{"/usr", "/lib", "/lib64", lab.Bin} {
				if c.Exists(dir) {
					args = append(args, "-v", dir+":"+dir+":ro")
				}
			}
			return c.Program("docker", append(args, lab.Busybox, sbxPath(), "run", "--engine", "native", "--allow", "ok.test", "--", "echo", "ran")...).Run()
		}
		run("0", needed...).OK().Out("ran\n")
		run("1000", needed...).OK().Out("ran\n")
		run("0").Refused(needed...).ErrHas("apparmor=unconfined").Out("")
		for i, setting := range needed {
			run("0", slices.Delete(slices.Clone(needed), i, i+1)...).Refused(setting).Out("")
		}
	})
}

func TestSignalEndsAStartThatHangs(t *testing.T) {
	Native(t, func(c *Case) {
		// Like bubblewrap on a dead network mount, this one names a child that never becomes the guest.
		c.Write("~/bin/bwrap", "#!/bin/sh\n/bin/sleep 600 & echo \"{\\\"child-pid\\\": $!}\" >&9; wait\n")
		c.Setenv("PATH", c.Path("~/bin")+":/usr/bin:/bin")
		c.Script("true", "--debug").Start().Await("bubblewrap started").Signal(syscall.SIGTERM).Wait().Exit(143)
	})
}

func TestBubblewrapKilledBeforeItWakesItsChild(t *testing.T) {
	Native(t, func(c *Case) {
		// --userns-block-fd holds the real one at that moment, and --info-fd says when.
		c.Host("mkfifo ~/never").OK()
		c.Write("~/bin/bwrap", fmt.Sprintf("#!/bin/bash\nexec /usr/bin/bwrap --info-fd 20 --userns-block-fd 21 \"$@\" 20> >(read -r; kill -KILL $$) 21<> %s\n", c.Path("~/never")))
		c.Setenv("PATH", c.Path("~/bin")+":/usr/bin:/bin")
		c.Sh("touch ran").Refused("ended unexpectedly").Check(!c.Exists("ran"), "the command not to run")
		c.NoLeftovers()
	})
}
