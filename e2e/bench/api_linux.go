package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"time"

	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/sandbox"
)

func apiRows() []row {
	return []row{{
		name: "api/start", work: "`true`, gate on, through the Go API", unit: milliseconds, runs: 21,
		contenders: func(b *bench) []contender {
			return append([]contender{b.api("sbx", "time", "1")}, each([]wrapper{gated.named("run")}, b.wall, "true")...)
		},
		targets: []target{{name: "run", factor: 1}},
	}, {
		name: "api/capture", work: "1 GB captured through the Go API", unit: throughput, runs: 5,
		contenders: func(b *bench) []contender {
			return append([]contender{b.api("sbx", "capture", b.count(gigabyte))},
				each([]wrapper{unsandboxed}, b.piping(toReceiver), loadName, "send", b.count(gigabyte))...)
		},
		targets: []target{{name: "direct"}},
	}, {
		name: "api/growth", work: "Live memory after 2,000 executions, with descriptors and goroutines flat", unit: megabytes, runs: 1, long: true,
		contenders: func(b *bench) []contender {
			return []contender{b.api("sbx", "growth", b.count(2000)), b.api("after 200", "growth", b.count(200))}
		},
		targets: []target{{name: "after 200", factor: 1, plus: 1}},
	}}
}

func (b *bench) api(name, what, count string) contender {
	return contender{name, func() float64 { return b.figure(loadName, "api", count, what) }}
}

// loadAPI measures a sandbox that has run one command already.
func loadAPI(what string, count int) float64 {
	ctx := context.Background()
	box := get(sandbox.New(sandbox.Config{Engine: os.Getenv("SBX_ENGINE"), Policy: profiles.Policy{Allow: []string{rawHost}}}))
	defer box.Close()
	repeat := func(n int) {
		for range n {
			if result := get(box.Run(ctx, sandbox.Command{Args: []string{"true"}})); result.ExitCode != 0 {
				log.Panicf("true gave status %d", result.ExitCode)
			}
		}
	}
	repeat(1)
	switch what {
	case "capture":
		return mibPerSecond(count, timed(func() {
			if got := get(box.Exec(ctx, sandbox.Script{Line: fmt.Sprint(loadName, " send ", count)})); got.OutputBytes != int64(count) {
				log.Panicf("captured %d bytes: %s", got.OutputBytes, got.Stderr)
			}
		}))
	case "growth":
		held := func() int {
			time.Sleep(time.Second) // for the last clean-up
			return len(get(os.ReadDir("/proc/self/fd"))) + runtime.NumGoroutine()
		}
		before := held()
		repeat(count)
		if after := held(); after > before+10 {
			log.Panicf("descriptors and goroutines grew from %d to %d", before, after)
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return float64(memory.HeapAlloc+memory.StackInuse) / 1e6
	}
	return timed(func() { repeat(count) }) / float64(count)
}
