package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/sandbox"
)

// laneOf prints the network namespace.
const laneOf = "readlink /proc/self/ns/net; "

// closeFirst leaves a connection of port 7000 in TIME_WAIT, and does not ask to reuse the address.
const closeFirst = `python3 -c 'import socket
s = socket.socket(); s.bind(("127.0.0.1", 7000)); s.listen()
c = socket.create_connection(("127.0.0.1", 7000)); s.accept()[0].close(); c.close()'`

// reuse runs on a container engine, which keeps its networks and proxy.
func reuse(s *sandbox.Sandbox, hosts []string) {
	digest := must(s.Grant(s.Digest(), hosts[0]))
	first := sh(s, laneOf+"(setsid sleep 600 &); touch /tmp/left /dev/shm/left; "+closeFirst+" && "+fetch(hosts[0]))
	succeeds(first, "hello from "+hosts[0])
	lane, _, _ := strings.Cut(first.Stdout, "hello")

	must(s.Widen(digest, profiles.Policy{Allow: []string{hosts[1]}}))
	second := sh(s, laneOf+"pgrep sleep; find /tmp /dev/shm -name left; "+closeFirst+" && "+fetch(hosts[1])+"; "+fetch(hosts[0]))
	fails(second, "403")
	expect(second.Stdout == lane+"hello from "+hosts[1]+"\n", "after %q, the second execution printed %q", lane, second.Stdout)

	var during sandbox.Captured
	beside := sync.OnceFunc(func() { during = sh(s, laneOf) })
	must(s.Exec(context.Background(), sandbox.Script{Line: "echo up; until test -e done; do sleep 0.05; done", Command: sandbox.Command{
		Observer: sandbox.Observer{Output: func(sandbox.Stream, []byte) {
			beside()
			expect(os.WriteFile("done", nil, 0o644) == nil, "cannot write")
		}},
	}}))
	succeeds(during, "net:")
	expect(during.Stdout != lane, "two executions at once share %q", lane)

	// A proxy that died while it waited is replaced.
	killed := 0
	for _, dir := range must(filepath.Glob(os.Getenv("HOME") + "/.cache/sbx-run/runs/*")) {
		engine, name := os.Getenv("SBX_ENGINE"), "sbx-"+filepath.Base(dir)+"-proxy"
		if exec.Command(engine, "kill", name).Run() == nil && exec.Command(engine, "wait", name).Run() == nil {
			killed++
		}
	}
	expect(killed == 2, "%d proxies were waiting", killed)
	succeeds(sh(s, fetch(hosts[1])), "hello from")
}
