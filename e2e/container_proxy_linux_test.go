package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

// geminiProxy is a proxy of the kind that Gemini CLI's users have. Its
// arguments are the address to listen on and the domains to allow.
const geminiProxy = `const http = require('node:http'), net = require('node:net');
const [address, ...domains] = process.argv.slice(2);
const server = http.createServer((request, response) => response.writeHead(405).end());
server.on('connect', (request, client, head) => {
  const { hostname, port } = new URL('http://' + request.url);
  console.log('asked for', request.url);
  client.on('error', () => {});
  if (port !== '443' || !domains.includes(hostname)) return client.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  const origin = net.connect(443, hostname, () => {
    client.write('HTTP/1.1 200 Connection Established\r\n\r\n');
    origin.write(head);
    origin.pipe(client).pipe(origin);
  }).on('error', error => client.end('HTTP/1.1 502 ' + error.code + '\r\n\r\n'));
});
server.listen(process.env.PROXY_PORT || 8877, address, () => console.log('listening'));
`

// usePort moves the case's proxy off 8877, which on native is the lab host's own.
func usePort(c *Case) (flags []string) {
	port := fmt.Sprint(20000 + c.ID)
	c.Setenv("PROXY_PORT", port)
	c.Setenv("HTTPS_PROXY", "http://localhost:"+port)
	return []string{"--env", "PROXY_PORT"}
}

func TestGeminiProxyScript(t *testing.T) {
	Each(t, func(c *Case) {
		ok, bad := c.Origin("ok"), c.Origin("bad")
		c.Write("proxy.js", geminiProxy)
		c.Setenv("DOMAIN", ok.Name)
		c.Setenv("GEMINI_SANDBOX_PROXY_COMMAND", "node proxy.js 0.0.0.0 $DOMAIN")
		c.Setenv("GEMINI_SANDBOX", "false")
		script := fmt.Sprintf(`echo $HTTPS_PROXY; curl -sS %s; curl -sS %s; curl -sS -o /dev/null -w '%%{http_code}\n' http://%s
			curl -sS --noproxy '*' %[1]s; echo >> proxy.js`, ok.URL(), bad.URL(), ok.Name)
		url := "http://sbx-proxy:8877\n"
		if c.IsNative() {
			url = "http://localhost:8877\n"
		}
		c.Sh(script, "--gemini-env").Out(url+ok.Greeting()+"405\n").ErrHas("response 403", "Could not resolve host", "Read-only file system").Lacks("asked for")
		untouched(c, bad)
		c.Sh("curl -sS " + ok.URL()).Fails("403").ErrHas("sbx: denied")
	})
}

func TestUserProxyOnLoopbackIsKilled(t *testing.T) {
	Each(t, func(c *Case) {
		ok := c.Origin("ok")
		c.Write("proxy.js", geminiProxy)
		p := c.Script("curl -sS "+ok.URL()+"; sleep 600", append(usePort(c), "--debug", "--proxy-command", "node proxy.js 127.0.0.1 "+ok.Name)...).
			Start().Await(ok.Greeting()).Await("proxy: asked for " + ok.Name)
		for _, process := range c.Processes() {
			if strings.HasPrefix(process.Args, "node proxy.js") {
				c.Must(syscall.Kill(process.PID, syscall.SIGKILL))
			}
		}
		p.Wait().Refused("the proxy exited", "sandbox was stopped")
	})
}

func TestUserProxyThatNeverServes(t *testing.T) {
	Each(t, func(c *Case) {
		run := func(command string) Result {
			return c.Sh("touch ran", append(usePort(c), "--proxy-command", command)...)
		}
		run(`sh -c 'echo no config; exit 3'`).Refused("the proxy exited (exit status 3)", "no config")
		run("no-such-proxy").Refused("no-such-proxy", "not found")
		run(`sh -c 'echo warming up; sleep 600'`).Refused("did not listen", "warming up")
		if c.Exists("ran") {
			c.Error("the command ran without its proxy")
		}
	})
}

func TestUserProxyContainerSharesNothingWritable(t *testing.T) {
	Containers(t, func(c *Case) {
		c.Write("proxy.sh", `touch planted 2>/tmp/said; touch /tmp/from-proxy ~/from-proxy; echo "$1" >> /tmp/said; exec httpd -f -p 8877 -h /tmp`)
		c.Sh(`touch /tmp/from-sandbox; ls /tmp; unset http_proxy; wget -qO- http://sbx-proxy:8877/said http://sbx-proxy:8877/from-sandbox`,
			"--image", lab.Busybox, "--proxy-command", `sh proxy.sh 'a;b *'`).
			Fails("404").Out("from-sandbox\ntouch: planted: Read-only file system\na;b *\n")
	})
}
