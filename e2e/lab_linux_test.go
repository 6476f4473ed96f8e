package e2e

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

// These cases do not involve sbx. They show that what other cases prove by an
// empty log or a failed connection would have been seen without the sandbox.

func TestLabServesAndLogs(t *testing.T) {
	Once(t, func(c *Case) {
		ok, proxy := c.Origin("ok"), c.Server(c.Domain("proxy")).Proxy(3128, "me:secret")
		c.Host("curl -sS " + ok.URL()).Out(ok.Greeting())
		c.Host("curl -sS -x http://me:secret@" + proxy.Name + ":3128 " + ok.URL() + " http://" + ok.Name).Out(ok.Greeting() + ok.Greeting())
		c.Program("node", "-e", "fetch(process.argv[1]).then(r => r.text()).then(t => process.stdout.write(t))", ok.URL()).Run().OK().Out(ok.Greeting())
		if len(ok.Requests()) != 4 || len(proxy.Requests()) != 2 || Lab.Queries(ok.Name) == 0 {
			c.Errorf("origin log %v, proxy log %v, %d queries", ok.Requests(), proxy.Requests(), Lab.Queries(ok.Name))
		}
		c.Host("whoami; ip route show default").Out(lab.User + "\n")
	})
}

func TestLabRunsContainers(t *testing.T) {
	Containers(t, func(c *Case) {
		ok, tool := c.Origin("ok"), strings.TrimSuffix(c.Engine, "-rootless")
		c.Program(tool, "run", "--rm", lab.Busybox, "wget", "-qO-", "http://"+ok.Name).Run().OK().Out(ok.Greeting())
	})
}

func TestLabSeesLeftovers(t *testing.T) {
	Once(t, func(c *Case) {
		c.Program("sh", "-c", "echo ready; read forever").Start().Await("ready")
		if err := c.AwaitClean(0); err == nil || !strings.Contains(err.Error(), "read forever") {
			c.Errorf("leftovers: %v", err)
		}
	})
}
