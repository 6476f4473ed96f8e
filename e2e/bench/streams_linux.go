package main

import (
	"strings"

	"github.com/creack/pty"
)

const (
	gigabyte   = 1_000_000_000
	toReceiver = `"$@" | ` + loadName + ` receive $0`
)

// streamRows count the whole command, start-up included.
func streamRows() []row {
	piped := func(name, work, pipeline, action string) row {
		return row{
			name: name, work: work, unit: throughput, runs: 5, targets: aheadOfPeers,
			contenders: func(b *bench) []contender {
				return each(b.against(gated, rawHost, unsandboxed), b.piping(pipeline), loadName, action, b.count(gigabyte))
			},
		}
	}
	return []row{
		piped("stream/stdin", "1 GB through standard input", loadName+` send $0 | "$@"`, "receive"),
		piped("stream/stdout", "1 GB through standard output", toReceiver, "send"),
		{
			name: "stream/terminal", work: "1 GB to a terminal", unit: throughput, runs: 1, long: true,
			contenders: func(b *bench) []contender {
				// The peers hand the caller's terminal to the command. script, like sbx, makes a second one.
				script := wrapper{"script", []string{"sh", "-c", `exec script -qec "$*" /dev/null`, "sh"}}
				return each(b.against(gated, rawHost, script, unsandboxed), b.inTerminal, loadName, "send", b.count(gigabyte))
			},
			targets: append([]target{{name: "script"}}, aheadOfPeers...),
		},
		{
			name: "stream/exec", work: "1 GB captured by `sbx exec`", unit: throughput, runs: 5,
			contenders: func(b *bench) []contender {
				line := []string{loadName, "send", b.count(gigabyte)}
				captured := func() float64 { return b.piping(`"$@"`)("sbx", "exec", "--", strings.Join(line, " ")) }
				return append([]contender{{"sbx", captured}}, each([]wrapper{unsandboxed}, b.piping(toReceiver), line...)...)
			},
			targets: []target{{name: "direct"}},
		},
	}
}

// piping measures a shell pipeline, in which $0 is the number of bytes and "$@" the command.
func (b *bench) piping(pipeline string) func(args ...string) float64 {
	return func(args ...string) float64 {
		return mibPerSecond(b.size(gigabyte), b.wall(append([]string{"sh", "-c", pipeline, b.count(gigabyte)}, args...)...))
	}
}

func (b *bench) inTerminal(args ...string) float64 {
	master, tty, err := pty.Open()
	must(err)
	defer master.Close()
	cmd := b.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = tty, tty, tty, true
	return mibPerSecond(b.size(gigabyte), timed(func() {
		must(cmd.Start())
		must(tty.Close())
		receive(master, b.size(gigabyte))
		must(cmd.Wait())
	}))
}
