package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestProbeProvesTheBoundary(t *testing.T) {
	Native(t, func(c *Case) {
		c.Sbx("probe").Run().OK()
		c.Sbx("capabilities", "--json").Run().OK().OutHas(`"file-rules"`)
	})
}

func TestMasksHoldOnEverySystem(t *testing.T) {
	Native(t, func(c *Case) {
		run := puppetRunner(c)
		c.Write("app/.env", "TOKEN=hush")
		c.Write(".vscode/tasks.json", "{}")
		c.Write("plain/file", "")
		run("read", "app/.env").Run().Lacks("hush")
		puppetRunner(c, "--read", "app/.env")("read", "app/.env").Run().OK().Out("TOKEN=hush")
		run("read", ".vscode/tasks.json").Run().OK().Out("{}")
		run("write", ".vscode/tasks.json").Run().Exit(1).ErrHas("open .vscode/tasks.json")
		run("write", "app/new").Run().OK()
		run("rename", "app", "moved").Run().Exit(1).ErrHas("rename app")
		run("rename", "plain", "moved").Run().OK()
		run("write", ".envrc").Run().Check(!c.Exists(".envrc"), "a new protected name to be refused or set aside")
	})
}

func TestGateJudgesOnEverySystem(t *testing.T) {
	Native(t, func(c *Case) {
		var requests atomic.Int32
		origin := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
		defer origin.Close()
		address := origin.Listener.Addr().String()
		puppetRunner(c)("fetch", origin.URL).Run().Out("405").ErrHas("denied", address).Check(requests.Load() == 0, "no request")
		puppetRunner(c, "--allow", address)("fetch", origin.URL).Run().OK().Out("200").Check(requests.Load() == 1, "one request")
	})
}
