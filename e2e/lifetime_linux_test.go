package e2e

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/sbx-run/sbx/e2e/lab"
)

func TestNothingOutlivesARun(t *testing.T) {
	signal := func(s syscall.Signal) func(*Case, *Process) {
		// To the whole group, as a terminal or a CI runner sends it.
		return func(c *Case, p *Process) { c.Must(syscall.Kill(-p.PID(), s)) }
	}
	// Not in parallel with other tests, since it has a deadline.
	for _, engine := range Engines() {
		for _, end := range []struct {
			name, last, timeout string
			cause               func(*Case, *Process)
			status              int
		}{
			{"success", "exit 0", "0", nil, 0},
			{"failure", "exit 3", "0", nil, 3},
			{"timeout", "exec sleep 999", "1s", nil, 124},
			{"interrupt", "exec sleep 999", "0", signal(syscall.SIGINT), 130},
			{"kill", "exec sleep 999", "0", signal(syscall.SIGKILL), 137},
		} {
			t.Run(engine+"/"+end.name, func(t *testing.T) {
				c := NewCase(t, engine, false)
				flags := []string{"--allow", "ok.test"}
				if end.timeout != "0" {
					flags = append(flags, "--timeout", end.timeout)
				}
				p := c.Script(`mkdir -p ~/locked/in && chmod 0 ~/locked; touch /tmp/litter
					(trap '' HUP INT TERM; setsid sleep 998 &); echo ready; `+end.last, flags...).Start().Await("ready")
				if end.cause != nil {
					if len(c.Runs()) != 1 || len(c.Processes()) < 3 {
						c.Fatalf("the check for leftovers does not see the live run: %v %v", c.Runs(), c.Processes())
					}
					end.cause(c, p)
				}
				p.Wait().Exit(end.status)
				c.Must(c.AwaitClean(5 * time.Second))
				c.Host("ls -A").Out("")
			})
		}
	}
}

func TestSignalStatus(t *testing.T) {
	Each(t, func(c *Case) {
		c.Sh("kill -TERM $$").Exit(143)
		c.Sh("kill -KILL $$").Exit(137)
		c.Run("--", c.Write("data", "not a program")).Exit(126).ErrHas("data", "ermission denied")
	})
}

func TestTerminationRunsTheTrapOnce(t *testing.T) {
	Each(t, func(c *Case) {
		p := c.Script(`trap 'echo trapped; done=1' TERM; echo ready; until [ "$done" ]; do sleep 0.05; done; sleep 0.3; exit 9`).Start().Await("ready")
		c.Must(syscall.Kill(-p.PID(), syscall.SIGTERM))
		p.Wait().Exit(9).Out("ready\ntrapped\n")
	})
}

func TestIgnoredTerminationEndsInAKill(t *testing.T) {
	Each(t, func(c *Case) {
		c.Script(`trap '' TERM; echo ready; sleep 999`).Start().Await("ready").Signal(syscall.SIGTERM).Wait().Exit(137)
	})
}

func TestClosedOutputEndsTheCommand(t *testing.T) {
	Each(t, func(c *Case) {
		c.Host(`{ sbx run -- yes || echo $? > status; } | head -1; cat status`).Out("y\n141\n")
	})
}

func TestOwnProcessesCanTalk(t *testing.T) {
	Each(t, func(c *Case) {
		c.Write("talk.py", `import multiprocessing as mp, os, socket

def square(n): return n * n

if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        with mp.get_context(method).Pool(2) as pool:
            print(method, sum(pool.map(square, range(4))))
    for address in "/tmp/socket", os.path.abspath("socket"), "\0abstract":
        server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        server.bind(address); server.listen(); client.connect(address); client.send(b"heard")
        print(server.accept()[0].recv(5).decode())
    a, b = socket.socketpair()
    a.send(b"pair"); print(b.recv(4).decode())
`)
		c.Run("--", "python3", "talk.py").OK().Quiet().Out("fork 14\nspawn 14\nforkserver 14\nheard\nheard\nheard\npair\n")
	})
}

func TestManyRunsInOneWorkspace(t *testing.T) {
	Each(t, func(c *Case) {
		count := 20
		if !c.IsNative() {
			count = 4 // A larger crowd has its own case.
		}
		origins, runs := make([]*lab.Server, count), make([]*Process, count)
		for i := range count {
			origins[i] = c.Origin(fmt.Sprint("own", i))
		}
		for i := range count {
			script := fmt.Sprintf("echo %d > /tmp/mine; echo ready; read go; curl -sS %s; cat /tmp/mine; curl -sS http://%s:7 -p",
				i, origins[i].URL(), origins[(i+1)%count].Name)
			runs[i] = c.Script(script, "--allow", origins[i].Name, "--allow", origins[i].Name+":7").Start()
		}
		for _, p := range runs {
			p.Await("ready")
		}
		// Each does its work only after the ones before it have cleaned up, half of them by the janitor.
		for i, p := range runs {
			if i%2 == 1 {
				p.Signal(os.Kill).Wait()
				continue
			}
			p.Send("go\n").Wait().Fails("403").Out(fmt.Sprintf("ready\n%s%d\n", origins[i].Greeting(), i))
			if n := origins[i+1].Connections(); n != 0 {
				c.Errorf("run %d reached the next one's host %d times", i, n)
			}
		}
	})
}
