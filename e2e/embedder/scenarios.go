package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/sandbox"
)

func fetch(host string) string { return "curl -sS https://" + host }

func acceptance(s *sandbox.Sandbox, hosts []string) {
	ctx := context.Background()
	engine := must(s.Probe(ctx))
	report := must(s.Capabilities(ctx))
	expect(report.Engine == engine && report.Digest == s.Digest() && slices.Contains(report.Available, "file-rules"), "%+v", report)

	fails(sh(s, fetch(hosts[0])), "403")
	must(s.Grant(s.Digest(), hosts[0]))
	var seen []string
	succeeds(must(s.Exec(ctx, sandbox.Script{Line: fetch(hosts[0]), Command: sandbox.Command{Observer: sandbox.Observer{
		Output:  func(stream sandbox.Stream, _ []byte) { seen = append(seen, string(stream)) },
		Network: func(e network.Event) { seen = append(seen, e.Verdict+" "+e.Host) },
		Done:    func(r sandbox.Result) { seen = append(seen, fmt.Sprint("done ", r.OutputBytes > 0)) },
	}}})), "hello from")
	expect(len(seen) == 3 && slices.Contains(seen, "stdout") && slices.Contains(seen, "allow "+hosts[0]) && seen[2] == "done true", "observed %q", seen)

	succeeds(sh(s, "echo inside > file && cat file"), "inside")
	fails(sh(s, "echo outside > ../file"), "Read-only file system")

	slow := must(s.Exec(ctx, sandbox.Script{Line: "(setsid sleep 600 &); echo up; sleep 600", Command: sandbox.Command{Timeout: time.Second}}))
	expect(slow.TimedOut && slow.ExitCode == sandbox.ExitTimeout && slow.Stdout == "up\n", "%+v", slow)

	long := sh(s, "echo warning >&2; seq 100000")
	expect(long.Truncated && long.Stderr == "warning\n" && len(long.Stdout+long.Stderr) <= sandbox.DefaultOutputLimit &&
		strings.HasPrefix(long.Stdout, "1\n2\n") && strings.HasSuffix(long.Stdout, "\n100000\n"), "%.200v", long)
}

// snapshots replaces the policy under a running command.
func snapshots(s *sandbox.Sandbox, hosts []string) {
	old, added := hosts[0], hosts[1]
	digest := must(s.Grant(s.Digest(), old))
	input, release, err := os.Pipe()
	expect(err == nil, "%v", err)
	running, finished := make(chan struct{}), make(chan sandbox.Captured)
	go func() {
		announce := sync.OnceFunc(func() { close(running) })
		finished <- must(s.Exec(context.Background(), sandbox.Script{
			Line:    "echo up; read -r _; " + fetch(old) + "; " + fetch(added),
			Command: sandbox.Command{Stdin: input, Observer: sandbox.Observer{Output: func(sandbox.Stream, []byte) { announce() }}},
		}))
	}()
	<-running
	swapped := profiles.Policy{Allow: []string{added}}
	_, err = s.Replace(swapped)
	_, wider := errors.AsType[*sandbox.WiderError](err)
	expect(wider, "a wider policy gave %v", err)
	must(s.Widen(digest, swapped))

	later := sh(s, fetch(added)+"; "+fetch(old))
	fails(later, "403")
	expect(later.Stdout == "hello from "+added+"\n", "the later command: %+v", later)
	must(release.WriteString("\n"))
	earlier := <-finished
	fails(earlier, "403")
	expect(earlier.Stdout == "up\nhello from "+old+"\n" && earlier.Digest == digest, "the running command: %+v", earlier)
}

func concurrent(s *sandbox.Sandbox, _ []string) {
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			c := sh(s, fmt.Sprintf("echo %d > /tmp/mine; sleep 0.2; cat /tmp/mine; exit %[1]d", i))
			expect(c.ExitCode == i && c.Stdout == fmt.Sprintln(i), "command %d: %+v", i, c)
		})
	}
	all.Wait()
}

func cancellation(s *sandbox.Sandbox, _ []string) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, err := s.Exec(ctx, sandbox.Script{
		Line:    "trap '' TERM; echo > .envrc; echo up; sleep 600",
		Command: sandbox.Command{Observer: sandbox.Observer{Output: func(sandbox.Stream, []byte) { cancel() }}},
	})
	expect(errors.Is(err, context.Canceled) && c.Stdout == "up\n" && len(c.SetAside) == 1, "%v: %+v", err, c)
	_, err = s.Run(ctx, sandbox.Command{Args: []string{"touch", "ran"}})
	_, missing := os.Stat("ran")
	expect(errors.Is(err, context.Canceled) && missing != nil, "a command ran with a context that had ended: %v", err)
	succeeds(sh(s, "echo again"), "again")
}

// flood captures as many bytes as its argument says.
func flood(s *sandbox.Sandbox, args []string) {
	c := sh(s, "head -c "+args[0]+" /dev/zero")
	expect(c.Truncated && strconv.FormatInt(c.OutputBytes, 10) == args[0] && len(c.Stdout) <= sandbox.DefaultOutputLimit, "%d bytes, %d kept", c.OutputBytes, len(c.Stdout))
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	expect(memory.Sys < 64<<20, "capturing took %d MiB", memory.Sys>>20)
}

// steady runs as many commands as its argument says, and nothing may pile up.
func steady(s *sandbox.Sandbox, args []string) {
	must(s.Grant(s.Digest(), "unused.test"))
	run := func(times int) {
		for range times {
			succeeds(sh(s, "echo ok"), "ok")
		}
	}
	run(3)
	time.Sleep(time.Second)
	before := measure()
	run(must(strconv.Atoi(args[0])))
	// The last run's clean-up goes on in the background.
	for end := time.Now().Add(20 * time.Second); !measure().near(before); time.Sleep(100 * time.Millisecond) {
		expect(time.Now().Before(end), "usage grew from %+v to %+v", before, measure())
	}
	fmt.Printf("%+v, then %+v\n", before, measure())
}

type usage struct{ descriptors, goroutines, heapKiB int }

func measure() usage {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return usage{len(must(os.ReadDir("/dev/fd"))), runtime.NumGoroutine(), int(memory.HeapAlloc >> 10)}
}

// near leaves room for a daemon's idle connections.
func (u usage) near(before usage) bool {
	return u.descriptors <= before.descriptors+3 && u.goroutines <= before.goroutines+6 && u.heapKiB <= before.heapKiB+1024
}
