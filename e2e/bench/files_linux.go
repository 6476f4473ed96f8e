package main

import (
	"slices"
	"time"

	"github.com/sbx-run/sbx/e2e/lab"
)

func fileRows() []row {
	return []row{
		workspaceRow("files/100k", "What 100,000 files add to `true`", 100_000, 11),
		workspaceRow("files/1m", "What 1,000,000 files add to `true`", 1_000_000, 5),
		{
			name: "files/home", work: "Making a home of 100,000 files, until it is gone", unit: milliseconds, runs: 3,
			contenders: func(b *bench) []contender {
				untilGone := func(args ...string) float64 {
					return timed(func() {
						b.wall(args...)
						must(b.AwaitClean(5 * time.Minute))
					})
				}
				removing := wrapper{"rm -rf", []string{"sh", "-ec", `"$@"; rm -rf ~/tree`, "sh"}}
				return each([]wrapper{sbx(), removing}, untilGone, loadName, "files", b.count(100_000), "$HOME/tree")
			},
			targets: []target{{name: "rm -rf"}},
		},
		buildRow("build/cpu", "Compiling Go's net/http and go/types with a cold cache", func(b *bench) string {
			if b.quick {
				return "GOCACHE=$PWD/out go build unicode/utf8"
			}
			return "GOCACHE=$PWD/out go build net/http go/types"
		}),
		buildRow("build/make", "`make -j2` of 1,000 small C files that include system headers", func(b *bench) string {
			b.shell("mkdir src; for i in $(seq " + b.count(1000) + `); do
				printf '#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\nint f%s(void) { return puts("x"); }\n' $i >src/$i.c; done`)
			return "cp -r src out; cd out; make -s -j2 $(ls | sed s/c$/o/); ar rc all.a *.o"
		}),
		buildRow("build/files", "Copying, searching and removing 200,000 files", func(b *bench) string {
			b.wall(loadName, "files", b.count(10_000), "src")
			return "for i in $(seq 20); do cp -r src out; grep -r needle out || true; tar c out | cksum; rm -r out; done"
		}),
	}
}

// workspaceRow compares a run in a large workspace with one in an empty one.
func workspaceRow(name, work string, files, runs int) row {
	return row{
		name: name, work: work, unit: milliseconds, runs: runs,
		contenders: func(b *bench) []contender {
			b.wall(loadName, "files", b.count(files), ".")
			b.shell("mkdir ~/empty; sync")
			added := func(args ...string) float64 {
				empty := b.command(args...)
				empty.Dir = b.Home + "/empty"
				base := b.timeCommand(empty)
				must(b.AwaitClean(time.Minute))
				return b.wall(args...) - base
			}
			first := func(args ...string) float64 {
				b.shell("rm -rf ~/.cache/sbx-run/listings")
				return added(args...)
			}
			return slices.Concat(each(b.against(gated, rawHost), added, "true"), each([]wrapper{gated.named("first run")}, first, "true"), each([]wrapper{{name: "rg"}}, b.wall, "rg", "--files", "-uu", "."))
		},
		targets: []target{{name: "rg", factor: 2}, {name: "codex"}, {name: "srt"}},
	}
}

func buildRow(name, work string, script func(*bench) string) row {
	return row{
		name: name, work: work, engine: lab.Native, unit: milliseconds, runs: 5, long: true,
		contenders: func(b *bench) []contender {
			fresh := func(args ...string) float64 {
				b.shell("rm -rf out; sync")
				return b.wall(args...)
			}
			return each([]wrapper{sbx(), unsandboxed}, fresh, "sh", "-ec", script(b))
		},
		targets: []target{{name: "direct", factor: 1.03}},
	}
}
