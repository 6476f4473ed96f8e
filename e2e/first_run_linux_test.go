package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

const plainBinaryVar = "SBX_TEST_PLAIN_BINARY"

func init() {
	Prepare = append(Prepare, func() error {
		if len(Engines()) == 1 && Engines()[0] == native {
			return nil
		}
		path, err := lab.Build(".", "sbx-plain", "", "CGO_ENABLED=1")
		if err != nil {
			return err
		}
		return os.Setenv(plainBinaryVar, path)
	})
}

func TestFirstExamples(t *testing.T) {
	Each(t, func(c *Case) {
		ok, bad := c.Origin("ok"), c.Origin("bad")
		engine := strings.TrimSuffix(c.Engine, "-rootless")
		c.Run("--engine", engine, "--allow", ok.Name, "--", "curl", "-sS", ok.URL()).OK().Out(ok.Greeting()).Quiet()
		c.Run("--engine", engine, "--allow", ok.Name, "--", "curl", "-sS", bad.URL()).
			Fails("403").ErrHas("sbx: denied "+bad.Name+":443", "--allow "+bad.Name)
		if bad.Connections() != 0 || Lab.Queries(bad.Name) != 0 {
			c.Error("the denied host was reached or looked up")
		}
	})
}

// Plain `go build` links to the C library, which no image has to have.
func TestDynamicExecutableOnContainers(t *testing.T) {
	Containers(t, func(c *Case) {
		ok, sbx := c.Origin("ok"), c.Path("~/sbx")
		c.Must(os.Chmod(c.Write(sbx, c.Read(os.Getenv(plainBinaryVar))), 0o755))
		c.Host("ldd ~/sbx").OutHas("libc.so")
		c.Program(sbx, "run", "--allow", ok.Name, "--", "curl", "-sS", ok.URL()).Run().OK().Out(ok.Greeting())
		c.Program(sbx, "run", "--image", lab.Busybox, "--allow", ok.Name+":80", "--", "wget", "-qO-", "http://"+ok.Name).Run().OK().Out(ok.Greeting())
	})
}

func TestHostServicesAreUnreachable(t *testing.T) {
	Each(t, func(c *Case) {
		var reached atomic.Int32
		listener, err := net.Listen("tcp4", ":0")
		c.Must(err)
		service := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) })}}
		service.Start()
		defer service.Close()
		port := netip.MustParseAddrPort(listener.Addr().String()).Port()
		name := c.Domain("host")
		defer Lab.Point(netip.MustParseAddr(lab.HostAddr), name)()
		c.Host(fmt.Sprintf("curl -fsS http://%s:%d", name, port))

		// The addresses are listed during the run, so that a bridge made for it is among them.
		p := c.Script(fmt.Sprintf(`echo ready; read addrs
			for a in $addrs; do curl -s -m 5 --noproxy '*' http://$a:%[1]d; echo "direct $a $?"; done
			for a in %[2]s %[3]s 127.0.0.1; do curl -s -p --noproxy '' -o /dev/null -w "proxied %%{http_connect}\n" http://$a:%[1]d; done`,
			port, name, lab.HostAddr), "--allow", "*:*").Start().Await("ready")
		addrs := strings.Fields(c.Host("ip -4 -o address | awk -F'[ /]+' '{print $4}'").Stdout)
		r := p.Send(strings.Join(addrs, " ") + "\n").Wait()
		r.OutHas("direct 127.0.0.1 7\n", "direct "+lab.HostAddr+" 7\n", strings.Repeat("proxied 403\n", 3))
		r.Check(reached.Load() == 1, "only the unsandboxed request to arrive, not %d", reached.Load())
	})
}

// TestAcceptance is the script that an embedding program runs to accept an engine.
func TestAcceptance(t *testing.T) {
	Each(t, func(c *Case) {
		type captured struct {
			Stdout, Stderr, Digest string
			ExitCode               int  `json:"exit_code"`
			TimedOut               bool `json:"timed_out"`
			Truncated              bool
			TotalBytes             int `json:"total_bytes"`
		}
		execute := func(line string, flags ...string) (got captured, r Result) {
			r = c.Sbx(append(append([]string{"exec", "--json"}, flags...), "--", line)...).Run().JSON(&got)
			return got, r
		}
		c.Sbx("probe").Run().OK()

		var capabilities struct{ Engine, Digest string }
		digest := strings.TrimSpace(c.Sbx("digest").Run().OK().Stdout)
		c.Sbx("capabilities", "--json").Run().OK().JSON(&capabilities).
			Check(digest != "" && capabilities.Digest == digest && strings.HasPrefix(c.Engine, capabilities.Engine), "this engine, and digest %s", digest)

		origin := c.Origin("ok")
		got, r := execute("curl -sS " + origin.URL())
		r.Check(got.ExitCode != 0 && strings.Contains(got.Stderr, "curl: (") && origin.Connections() == 0 && got.Digest == digest, "no network")
		got, r = execute("curl -sS "+origin.URL(), "--allow", origin.Name)
		r.Check(got.Stdout == origin.Greeting() && got.Digest != digest, "the allowed twin to work under another digest")

		outside := c.Mkdir("~/outside") + "/file"
		got, r = execute("echo in > inside; echo out > " + outside)
		r.Check(got.ExitCode != 0 && strings.Contains(got.Stderr, outside) && !c.Exists(outside) && c.Exists("inside"), "only the write in the workspace")

		got, r = execute(`trap '' TERM; (setsid sh -c 'sleep 999 & touch detached' &); sleep 999`, "--timeout", "1s")
		r.Check(got.TimedOut && c.Exists("detached"), "a timeout, after the double fork")
		c.NoLeftovers()

		got, r = execute("echo first; head -c 300000 /dev/zero | tr '\\0' x; echo last")
		r.Check(got.Truncated && got.TotalBytes == 300011 && len(got.Stdout) < 101<<10, "at most 100 KiB, marked as truncated")
		r.Check(strings.HasPrefix(got.Stdout, "first\n") && strings.HasSuffix(got.Stdout, "last\n"), "both ends of the output")
	})
}
