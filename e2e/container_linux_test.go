package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbx-run/sbx/e2e/lab"
)

// inspection is the part of `docker inspect` that the cases look at.
type inspection struct {
	State           struct{ Pid int }
	HostConfig      struct{ LogConfig struct{ Type string } }
	NetworkSettings struct {
		Ports    map[string][]any
		Networks map[string]struct{ IPAddress string }
	}
	text string
}

// inspect describes the container that has a role in a run.
func inspect(c *Case, run, role string) (found inspection) {
	c.Helper()
	text, err := c.Daemon.Request(http.MethodGet, "/containers/sbx-"+run+"-"+role+"/json", nil)
	c.Must(err)
	c.Must(json.Unmarshal(text, &found))
	found.text = string(text)
	return found
}

func objectsOf(c *Case, run string) []string {
	c.Helper()
	var objects []string
	// Podman's list fails if another case's container goes meanwhile.
	c.Must(lab.Eventually(Patience, func() (err error) {
		objects, err = c.Daemon.Objects()
		return err
	}))
	return slices.DeleteFunc(objects, func(object string) bool { return !strings.Contains(object, run) })
}

func TestContainersAsInspected(t *testing.T) {
	Containers(t, func(c *Case) {
		ok := c.Origin("ok")
		c.Setenv("TOKEN", "real-secret")
		p := c.Script("echo up $HTTPS_PROXY $http_proxy; read -r _ # the-command", "--allow", ok.Name, "--env", "PASSED=passed-value", "--secret", "TOKEN@"+ok.Name).
			Start().Await("up http://sbx-proxy:8877 http://sbx-proxy:8877")
		run := c.Runs()[0]
		for role, want := range map[string][]bool{"sandbox": {true}, "proxy": {true, false}} {
			found := inspect(c, run, role)
			var internal []bool
			for _, name := range slices.Sorted(maps.Keys(found.NetworkSettings.Networks)) {
				var network struct{ Internal bool }
				text, err := c.Daemon.Request(http.MethodGet, "/networks/"+name, nil)
				c.Must(cmp.Or(err, json.Unmarshal(text, &network)))
				internal = append(internal, network.Internal)
				if c.Engine == lab.Docker && !strings.Contains(string(text), `"Gateway":`) {
					c.Errorf("a restart while it removes this network would break the daemon, since it names no gateway: %s", text)
				}
			}
			if !slices.Equal(internal, want) || len(found.NetworkSettings.Ports) > 0 || found.HostConfig.LogConfig.Type != "none" {
				c.Errorf("the %s is on networks %v (internal?), want %v, no port and no log: %s", role, internal, want, found.text)
			}
			for _, private := range []string{"real-secret", "passed-value", "the-command", ok.Name} {
				if strings.Contains(found.text, private) {
					c.Errorf("the %s's inspection shows %q", role, private)
				}
			}
			status := procFile(found.State.Pid, "status")
			for _, line := range []string{"CapBnd:\t0000000000000000", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
				if !strings.Contains(status, line) {
					c.Errorf("the %s lacks %q:\n%s", role, line, status)
				}
			}
		}
		p.Send("\n").Wait().OK()
		c.NoLeftovers()

		p = c.Script("ls /sys/class/net; read -r _").Start().Await("lo\n")
		if objects := objectsOf(c, c.Runs()[0]); len(objects) != 1 {
			c.Errorf("a run with no rules has %q", objects)
		}
		p.Send("\n").Wait().OK().Lacks("eth")
	})
}

func TestContainerHasNoProcessLimitUnasked(t *testing.T) {
	On(t, []string{lab.Docker, lab.Podman}, func(c *Case) {
		const limit = "cd /sys/fs/cgroup; cat pids/pids.max 2>/dev/null || cat pids.max"
		c.Sh(limit).OK().Out("max\n")
		c.Sh(limit, "--pids", "40").OK().Lacks("max")
	})
}

func TestProxyFitsTheHostsSmallestLink(t *testing.T) {
	Containers(t, func(c *Case) {
		link := fmt.Sprint("small", c.ID)
		c.Must(exec.Command("ip", "link", "add", link, "mtu", "1400", "up", "type", "bridge").Run())
		defer func() { c.Must(exec.Command("ip", "link", "delete", link).Run()) }()
		ok := c.Origin("ok")
		p := c.Script("curl -sS "+ok.URL()+"; read -r _", "--allow", ok.Name).Start().Await(ok.Greeting())
		proxy := inspect(c, c.Runs()[0], "proxy").State.Pid
		links, err := exec.Command("nsenter", "--net", "--target", fmt.Sprint(proxy), "ip", "link").Output()
		if err != nil || strings.Count(string(links), "mtu 1400") != 1 {
			c.Errorf("want one link with the host's MTU: %v\n%s", err, links)
		}
		p.Send("\n").Wait().OK()
	})
}

func TestContainersOfTwoRunsDoNotMeet(t *testing.T) {
	Containers(t, func(c *Case) {
		theirs, ours := c.Origin("theirs"), c.Origin("ours")
		other := c.Script("echo up; read -r _", "--allow", theirs.Name).Start().Await("up")
		script := "curl -sS " + ours.URL()
		for _, network := range inspect(c, c.Runs()[0], "proxy").NetworkSettings.Networks {
			script += fmt.Sprintf("; curl -sS --connect-timeout 1 -x %s:8877 %s; echo $?", network.IPAddress, theirs.URL())
		}
		// curl's 7 is "could not connect", and 28 that it gave up.
		r := c.Sh(script, "--allow", ours.Name)
		r.Check(strings.ReplaceAll(r.Stdout, "\n28", "\n7") == ours.Greeting()+"7\n7\n", "the other run's proxy out of reach")
		other.Send("\n").Wait().OK()
		untouched(c, theirs)
	})
}

// A bridge with no address still hands the host broadcasts, and IPv6 for its link-local address.
func TestContainerBridgeCarriesNothingToTheHost(t *testing.T) {
	Containers(t, func(c *Case) {
		service, err := net.ListenUDP("udp4", nil)
		c.Must(err)
		defer service.Close()
		c.Write("send.py", `import socket, sys
s = socket.socket(type=socket.SOCK_DGRAM)
s.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
s.connect(("`+lab.HostAddr+`", 9))
own = s.getsockname()[0]
for group in "255.255.255.255", "224.0.0.1":
    s = socket.socket(type=socket.SOCK_DGRAM)
    s.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    s.bind((own, 0))
    try:
        s.sendto(sys.argv[1].encode(), (group, int(sys.argv[2])))
    except OSError as error:
        print(group, error.strerror, file=sys.stderr)
`)
		ok, port := c.Origin("ok"), service.LocalAddr().(*net.UDPAddr).Port
		r := c.Sh(fmt.Sprintf("curl -sS %s; grep eth0 /proc/net/if_inet6; python3 send.py sandbox %d", ok.URL(), port), "--allow", ok.Name).OutHas(ok.Greeting())
		r.ErrHas("255.255.255.255 Operation not permitted", "224.0.0.1 Operation not permitted")
		// Nothing listens on IPv6 link-local in a rootless daemon's namespace.
		if c.Engine != lab.PodmanRootless {
			r.Out(ok.Greeting())
		}
		c.Host(fmt.Sprintf("python3 send.py host %d", port))
		first := make([]byte, 64)
		c.Must(service.SetReadDeadline(time.Now().Add(Patience)))
		if n, err := service.Read(first); string(first[:n]) != "host" {
			c.Errorf("the host's service first heard %q (%v), and not the host", first[:n], err)
		}
	})
}

func TestContainerGateDyingStopsTheRun(t *testing.T) {
	Containers(t, func(c *Case) {
		p := c.Script("echo up; sleep 600", "--allow", c.Domain("ok")).Start().Await("up")
		c.Must(syscall.Kill(inspect(c, c.Runs()[0], "proxy").State.Pid, syscall.SIGKILL))
		p.Wait().Refused("the proxy exited")
	})
}

// These two would starve the cases beside them, so they run alone.

func TestFortyContainerRunsAtOnce(t *testing.T) {
	eachContainerEngineAlone(t, func(c *Case) {
		const runs = 40
		var names []string
		for i := range runs {
			names = append(names, c.Domain(fmt.Sprint("host", i)))
		}
		origin := c.Server(names...).Origin()
		var started []*Process
		for i, name := range names {
			script := fmt.Sprintf("echo up; read -r _; curl -sS http://%s; curl -sS http://%s", name, names[(i+1)%runs])
			started = append(started, c.Script(script, "--allow", name+":80").Start())
		}
		for _, p := range started {
			p.Await("up")
		}
		for _, p := range started {
			p.Send("\n")
		}
		for i, p := range started {
			p.Wait().OK().OutHas("up\n" + origin.Greeting()).ErrHas("sbx: denied GET " + names[(i+1)%runs])
		}
		if got := len(origin.Requests()); got != runs {
			c.Errorf("the origin got %d requests, want %d", got, runs)
		}
		c.Must(c.AwaitClean(Patience))
	})
}

func TestKillAtAnyStageOfContainerStartUp(t *testing.T) {
	eachContainerEngineAlone(t, func(c *Case) {
		// Each is the last step before some request to the daemon.
		for _, stage := range []string{"staged", "internal network is made", "container started", "proxy is listening", "command started"} {
			for _, delay := range []time.Duration{0, 30 * time.Millisecond} {
				p := c.Script("sleep 600", "--debug", "--allow", c.Domain("ok")).Start().Await(stage)
				time.Sleep(delay)
				p.Signal(os.Kill).Wait().Exit(137)
				c.NoLeftovers()
			}
		}
	})
}

func eachContainerEngineAlone(t *testing.T, body func(*Case)) {
	for _, engine := range Engines() {
		if engine != native {
			t.Run(engine, func(t *testing.T) { body(NewCase(t, engine, false)) })
		}
	}
}

func TestContainersAreReusedBetweenExecutions(t *testing.T) {
	Containers(t, func(c *Case) { embed(c, "reuse", c.Origin("first").Name, c.Origin("second").Name) })
}

// Not beside other cases, whose leftovers it would hide.
func TestCleanRemovesOnlyDeadRunsContainers(t *testing.T) {
	eachContainerEngineAlone(t, func(c *Case) {
		ok := c.Origin("ok")
		live := c.Script("echo up; read -r _; curl -sS "+ok.URL(), "--allow", ok.Name).Start().Await("up")
		known := c.Runs()
		orphan := func() string {
			p := c.Script("echo up; sleep 600", "--allow", ok.Name).Start().Await("up")
			run := slices.DeleteFunc(c.Runs(), func(run string) bool { return slices.Contains(known, run) })[0]
			known = append(known, run)
			for _, process := range c.Processes() {
				if strings.Contains(process.Args, "sbx-janitor") && strings.Contains(process.Args, run) {
					c.Must(syscall.Kill(process.PID, syscall.SIGKILL))
				}
			}
			p.Signal(os.Kill).Wait()
			for _, role := range []string{"sandbox", "proxy"} {
				_, err := c.Daemon.Request(http.MethodPost, "/containers/sbx-"+run+"-"+role+"/wait", nil)
				c.Must(err)
			}
			if objects := objectsOf(c, run); len(objects) < 4 {
				c.Fatalf("a run without a janitor left %q", objects)
			}
			return run
		}
		journalled, lost := orphan(), orphan()
		c.Must(os.RemoveAll(c.Path("~/.cache/sbx-run/runs/" + lost)))

		c.Sbx("clean").Run().OK().OutHas("2")
		if left := slices.Concat(objectsOf(c, journalled), objectsOf(c, lost)); len(left) > 0 {
			c.Errorf("sbx clean left %q", left)
		}
		live.Send("\n").Wait().OK().OutHas(ok.Greeting())
	})
}

// elsewhere makes the daemon seem to be on another machine, by giving sbx
// another kernel release.
const elsewhere = "setarch $(uname -m) --uname-2.6 "
