package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

const javaFetch = `public class Fetch {
	public static void main(String[] args) throws Exception {
		new java.net.URL(args[0]).openStream().transferTo(System.out);
	}
}`

func TestClientsThatIgnoreTheProxy(t *testing.T) {
	Each(t, func(c *Case) {
		ok, bad := c.Origin("ok"), c.Origin("bad")
		ok.TCP(22, gitOverSSH(c, gitRoot(c)))
		heard := make(chan string, 1)
		ok.TCP(9000, func(conn net.Conn) { text, _ := io.ReadAll(conn); heard <- string(text) })
		c.Write("Fetch.java", javaFetch)
		c.Write("raw.py", `import socket, sys
s = socket.create_connection((sys.argv[1], 7))
s.sendall(b"from python\n")
s.shutdown(socket.SHUT_WR)
print(s.makefile().read(), end="")
try:
    socket.create_connection((sys.argv[2], 7))
except socket.gaierror as e:
    print("unknown" if e.errno == socket.EAI_NONAME else e)`)

		c.Sh(fmt.Sprintf(`set -e
			node -e 'fetch("https://%[1]s").then(r => r.text()).then(t => process.stdout.write(t))'
			java -XX:TieredStopAtLevel=1 Fetch.java https://%[1]s
			python3 raw.py %[1]s %[2]s
			GIT_SSH_COMMAND='ssh -o StrictHostKeyChecking=no' git clone -q git@%[1]s:org/repo.git; cat repo/README
			exec bash -c 'echo last words >/dev/tcp/%[1]s/9000'`, ok.Name, bad.Name),
			"--allow", fmt.Sprintf("%[1]s,%[1]s:7,%[1]s:22,%[1]s:9000", ok.Name), "--audit", c.Path("~/audit")).
			OK().Out(ok.Greeting()+ok.Greeting()+"from python\nunknown\nfrom git\n").ErrHas("denied "+bad.Name+" (once)", "--allow "+bad.Name, "NAME:22")

		auditHas(c, "~/audit", "allow direct "+ok.Name+":443", "allow direct "+ok.Name+":7", "allow direct "+ok.Name+":22",
			"allow direct "+ok.Name+":9000", "deny dns "+bad.Name)
		untouched(c, bad)
		if !c.Failed() && <-heard != "last words\n" {
			c.Error("what the command wrote as it ended was lost")
		}
	})
}

func TestOwnLoopbackStaysInside(t *testing.T) {
	Each(t, func(c *Case) {
		ok := c.Origin("ok")
		// The servers take the very port on which the gate listens for ok.
		ok.TCP(8080, func(conn net.Conn) { _, _ = io.WriteString(conn, "outside\n") })
		c.Write("serve.py", `import http.server, socket, subprocess, sys, threading
socket.gethostbyname(sys.argv[1])
class Server6(http.server.HTTPServer):
    address_family = socket.AF_INET6
for server, host in (http.server.HTTPServer, "127.0.0.1"), (Server6, "::1"):
    threading.Thread(target=server((host, 8080), http.server.SimpleHTTPRequestHandler).serve_forever, daemon=True).start()
for host in "localhost", "127.0.0.1", "[::1]":
    subprocess.run(["curl", "-fsS", f"http://{host}:8080/page"], check=True)
socket.gethostbyname(socket.gethostname())`)
		c.Write("page", "inside\n")
		c.Sh("python3 serve.py "+ok.Name+`; echo "$NO_PROXY $no_proxy $ALL_PROXY $all_proxy $HTTPS_PROXY"`, "--allow", ok.Name+":8080", "--audit", c.Path("~/audit")).
			OK().OutHas("inside\ninside\ninside\n").Lacks("[::1]", "socks", "@", "sbx: ")
		if log := c.Read("~/audit"); log != "" {
			c.Errorf("the audit log has %s", log)
		}
		c.Run("--allow", "localhost:5432", "true").Refused("--host-port")
	})
}

// frontEnds defines the shell function each, which runs curl by every way out
// and prints a line for each.
const frontEnds = `proxy=${HTTPS_PROXY#http://}
each() {
	for way in "-x http://$proxy" "-p -x http://$proxy" "-x socks5h://$proxy" "-x socks5://$proxy" "--noproxy *"; do
		(set -f; curl -fs $way "$@" || echo refused)
	done
}
`

func TestEveryWayOutGetsOneVerdict(t *testing.T) {
	Each(t, func(c *Case) {
		ok, denied := c.Origin("a.ok"), c.Origin("denied.ok")
		lookalike, longer, apex := c.Origin("notok"), c.Origin(c.Domain("a.ok")+".bad"), c.Origin("ok")
		script := frontEnds + "each https://" + ok.Name + "; each http://" + strings.ToUpper(ok.Name) + "\n"
		for _, server := range []*lab.Server{denied, lookalike, longer, apex} {
			script += "each http://" + server.Name + "\n"
		}
		c.Sh(script, "--allow", "*."+apex.Name+":*", "--deny", denied.Name, "--audit", c.Path("~/audit")).
			OK().Out(strings.Repeat(ok.Greeting(), 10)+strings.Repeat("refused\n", 20)).
			ErrHas("the deny rule "+denied.Name+" matches", "--allow "+lookalike.Name+":80")

		auditHas(c, "~/audit", "allow connect "+ok.Name+":443", "allow socks5 "+ok.Name+":443", "allow direct "+ok.Name+":80",
			"allow http "+ok.Name+":80 GET / 200", "deny http "+apex.Name+":80 GET / 405", "deny connect "+apex.Name+":80",
			"deny socks5 "+apex.Name+":80", "deny dns "+apex.Name)
		for _, server := range []*lab.Server{denied, lookalike, longer, apex} {
			untouched(c, server)
		}
	})
}

func TestATunnelServesOnlyItsOwnName(t *testing.T) {
	Each(t, func(c *Case) {
		ok, bad := c.Domain("ok"), c.Domain("bad")
		shared := c.Server(ok, bad).Origin()
		c.Write("socks.py", `import os, socket, sys, urllib.parse
proxy = urllib.parse.urlparse(os.environ["HTTPS_PROXY"])
for name in sys.argv[1], sys.argv[2] + "\0." + sys.argv[1]:
    s = socket.create_connection((proxy.hostname, proxy.port))
    s.sendall(b"\5\1\0\5\1\0\3" + bytes([len(name)]) + name.encode() + b"\1\xbb")
    print("socks", s.makefile("rb").read(4)[3])`)
		c.Sh(fmt.Sprintf(frontEnds+`each https://%[1]s; each --connect-to ::%[1]s https://%[2]s
			each -H 'Host: %[2]s' http://%[1]s | tail -n 4; python3 socks.py %[1]s %[2]s`, ok, bad), "--allow", "."+ok+":*").
			OK().Out(strings.Repeat(shared.Greeting(), 5)+strings.Repeat("refused\n", 9)+"socks 0\nsocks 2\n").
			ErrHas("the TLS hello names another host, "+bad, "the Host header names another host, "+bad, bad+`\x00.`).Lacks("\x00")
		sawNo(c, shared, bad)
	})
}

func TestANameDoesNotLeadToTheHost(t *testing.T) {
	Each(t, func(c *Case) {
		listener, err := net.Listen("tcp", lab.HostAddr+":0")
		c.Must(err)
		defer listener.Close()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = conn.Read(make([]byte, 4096))
				_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nthe host\n")
				_ = conn.Close()
			}
		}()
		name, address := c.Domain("host"), listener.Addr().String()
		defer Lab.Point(netip.MustParseAddr(lab.HostAddr), name)()
		target := strings.Replace(address, lab.HostAddr, name, 1)

		c.Sh(frontEnds+"each http://"+target, "--allow", target).
			Out(strings.Repeat("refused\n", 5)).ErrHas("an address of the host itself", "--allow "+address)
		c.Sh("curl -fsS http://"+target, "--allow", target+","+address).OK().Out("the host\n")
	})
}

func TestAnEmptyListAllowsNothing(t *testing.T) {
	Each(t, func(c *Case) {
		ok := c.Origin("ok")
		c.Sh("curl -fs "+ok.URL()+" || curl -fs --noproxy '*' http://"+ok.Addr.String()+" || echo refused", "--allow", "", "--allow", ",").OK().Out("refused\n")
		untouched(c, ok)
		c.Run("--profile", c.Write("~/typo.toml", "alow = [\""+ok.Name+"\"]\n"), "true").Refused("alow")
		c.Run("--allow", ","+ok.Name+",", "curl", "-fsS", ok.URL()).OK().Out(ok.Greeting()).Quiet()
	})
}

func TestUpstreamProxySeesOnlyWhatIsAllowed(t *testing.T) {
	Each(t, func(c *Case) {
		ok, near, bad := c.Origin("ok"), c.Origin("near"), c.Origin("bad")
		proxy := c.Server(c.Domain("proxy")).Proxy(3128, "me:proxy-password")
		url := "http://me:proxy-password@" + proxy.Name + ":3128"
		c.Script(frontEnds+"each "+ok.URL()+"; each http://"+ok.Name+"; each "+near.URL()+"; each "+bad.URL()+"; env; cat /proc/[0-9]*/cmdline",
			"--allow", ok.Name+":*,"+near.Name, "--audit", c.Path("~/audit")).
			With("HTTPS_PROXY="+url, "http_proxy="+url, "NO_PROXY="+near.Name).Run().
			OutHas(strings.Repeat(ok.Greeting(), 10) + strings.Repeat(near.Greeting(), 5) + strings.Repeat("refused\n", 5)).Lacks("proxy-password")

		if len(proxy.Requests()) != 10 || Lab.Queries(ok.Name) != 0 || strings.Contains(c.Read("~/audit"), "proxy-password") {
			c.Errorf("proxy log %v, %d lookups, audit log %s", proxy.Requests(), Lab.Queries(ok.Name), c.Read("~/audit"))
		}
		sawNo(c, proxy, bad.Name)
		sawNo(c, proxy, near.Name)
		sawNo(c, ok, "Authorization")
		untouched(c, bad)
	})
}

func TestLearnedProfileAllowsNothingElse(t *testing.T) {
	Each(t, func(c *Case) {
		ok, other := c.Origin("ok"), c.Origin("other")
		build := "curl -fsS " + ok.URL() + " && curl -fsS --noproxy '*' http://" + ok.Name
		c.Sbx("learn", "-o", "learned.toml", "--", "sh", "-c", build).Run().OK().Out(ok.Greeting() + ok.Greeting())
		c.Sh(build, "--profile", "learned.toml", "--fail-on-deny").OK().Out(ok.Greeting() + ok.Greeting()).Quiet()
		c.Sh("curl -fs "+other.URL()+"; curl -fsp http://"+ok.Name+":7; true", "--profile", "learned.toml", "--fail-on-deny").
			Exit(123).ErrHas("denied "+other.Name+":443", "denied "+ok.Name+":7")
		untouched(c, other)
	})
}

func TestLearnSeesWhatAGivenRuleDoesNotCover(t *testing.T) {
	Once(t, func(c *Case) {
		ok := c.Origin("ok")
		build := "curl -fsS https://" + ok.Name + "/pkg/a && curl -fsS https://" + ok.Name + "/other"
		c.Sbx("learn", "--allow", "GET https://"+ok.Name+"/pkg/*", "-o", "learned.toml", "--", "sh", "-c", build).Run().OK()
		c.Sh(build, "--profile", "learned.toml", "--fail-on-deny").OK().Quiet()
	})
}

func TestCheckKnowsTheHostsOwnAddress(t *testing.T) {
	Once(t, func(c *Case) {
		c.Sbx("check", "--allow", "*", lab.HostAddr).Run().Exit(1).OutHas("the host itself")
		c.Sbx("check", "--allow", lab.HostAddr, lab.HostAddr).Run().OK()
	})
}

func TestAddressThatTheHostGainsIsGuarded(t *testing.T) {
	var cases atomic.Int32
	Each(t, func(c *Case) {
		ok, gained := c.Origin("ok"), fmt.Sprint("203.0.113.", 200+cases.Add(1))
		p := c.Script("echo up; read -r url; curl -sS -m 5 $url; curl -sS "+ok.URL(), "--allow", "*:*").Start().Await("up")
		c.Must(exec.Command("ip", "address", "add", gained+"/32", "dev", "lo").Run())
		l, err := net.Listen("tcp", gained+":0")
		c.Must(err)
		defer l.Close()
		go func() { _ = http.Serve(l, http.NotFoundHandler()) }()
		p.Send("http://"+l.Addr().String()+"\n").Wait().OK().OutHas("an address of the host itself", ok.Greeting())
	})
}

func TestBusyBoxWgetFetchesHTTPS(t *testing.T) {
	Native(t, func(c *Case) {
		ok := c.Origin("ok")
		c.Sh("busybox wget -qO- "+ok.URL(), "--allow", ok.Name).OK().Out(ok.Greeting())
	})
}

func TestFloodOfDenialsKeepsTheListShort(t *testing.T) {
	Each(t, func(c *Case) {
		ok := c.Origin("ok")
		r := c.Sh("curl -s 'http://n[1-1000]."+c.Domain("bad")+"' >/dev/null; curl -fsS "+ok.URL(), "--allow", ok.Name, "--audit", c.Path("~/audit")).
			OK().Out(ok.Greeting()).ErrHas("990 more")
		r.Check(strings.Count(r.Stderr, "\n") < 15, "a short list").Check(len(readAudit(c, "~/audit")) == 1001, "every event in the audit log")
	})
}

func TestFiveThousandTunnels(t *testing.T) {
	Native(t, func(c *Case) {
		ok := c.Server(c.Domain("ok"))
		ok.TCP(7, func(conn net.Conn) {
			_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 1024))
		})
		c.Write("hold.py", `import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (6000, 6000))
address = socket.gethostbyname(sys.argv[1]), 7
def echo(s, data):
    s.sendall(data)
    assert s.recv(len(data), socket.MSG_WAITALL) == data
    return s
tunnels = [echo(socket.create_connection(address), b"a" * 4096) for _ in range(5000)]
for s in tunnels:
    echo(s, b"b" * 4096)
print("holding", flush=True)
sys.stdin.read()`)
		p := c.Program("prlimit", "--nofile=20000", "sbx", "run", "--allow", ok.Name+":7", "--audit", c.Path("~/audit"), "python3", "hold.py", ok.Name).
			Start().Await("holding")
		_, peak, _ := strings.Cut(procFile(p.PID(), "status"), "VmHWM:")
		var kilobytes int
		_, err := fmt.Sscan(peak, &kilobytes)
		c.Must(err)
		c.Logf("peak memory: %d kB", kilobytes)
		p.Wait().OK().Quiet().Check(kilobytes < 150_000, "under 150 MB, not %d kB", kilobytes).
			Check(len(readAudit(c, "~/audit")) == 5000, "an event for each tunnel")
	})
}
