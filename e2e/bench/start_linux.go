package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/e2e/lab"
)

var (
	gated     = sbx("--allow", rawHost)
	bareBwrap = wrapper{"bwrap", strings.Fields("bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc --")}
)

// speedRows are the headline.
func speedRows() []row {
	return slices.Concat([]row{{
		name: "speed/start", work: "`true`, gate on", engine: lab.Native, unit: milliseconds, runs: 51,
		contenders: func(b *bench) []contender { return each(b.against(gated, rawHost, bareBwrap), b.wall, "true") },
		targets:    []target{{name: "codex", factor: 0.4}},
	}, {
		name: "speed/memory", work: "Peak memory of the largest process for that", engine: lab.Native, unit: megabytes, runs: 9,
		contenders: func(b *bench) []contender { return each(b.against(gated, rawHost), b.peak, "true") },
		targets:    []target{{name: "codex", factor: 0.5}},
	}},
		tunnelRows("speed/", lab.Native),
		containerRows("speed/docker-", lab.Docker),
	)
}

func startRows() []row {
	return slices.Concat([]row{{
		name: "start/footprint", work: "Memory of all processes around an idle shell", engine: lab.Native, unit: megabytes, runs: 5,
		contenders: func(b *bench) []contender {
			return each(b.against(gated, rawHost), b.footprint, "sh", "-c", "echo ready; exec cat")
		},
		targets: aheadOfPeers,
	}, {
		name: "start/exec", work: "`true` through `sbx exec`", unit: milliseconds, runs: 21,
		contenders: func(b *bench) []contender {
			exec := wrapper{"sbx", []string{"sbx", "exec", "--allow", rawHost, "--"}}
			return each(b.against(exec, rawHost, gated.named("run")), b.wall, "true")
		},
		targets: append([]target{{name: "run"}}, aheadOfPeers...),
	}, {
		name: "start/preset", work: "`true` under `@npm`", engine: lab.Native, unit: milliseconds, runs: 51,
		contenders: func(b *bench) []contender {
			b.useLabRegistry()
			return each([]wrapper{sbx("--allow", "@npm"), gated.named("one rule")}, b.wall, "true")
		},
		targets: []target{{name: "one rule", factor: 1, plus: 5}},
	}, {
		name: "start/rules", work: "`true` with 10,000 rules", unit: milliseconds, runs: 11,
		contenders: func(b *bench) []contender {
			many := sbx(b.rules(10_000)...)
			wrappers := append([]wrapper{many, sbx(b.rules(1000)...).named("1,000 rules"), gated.named("one rule")}, b.peers(b.hosts(10_000)...)...)
			return each(wrappers, b.wall, "true")
		},
		targets: append([]target{{name: "1,000 rules", factor: 10}}, aheadOfPeers...),
	}, {
		name: "start/parallel", work: "50 runs of `true` at once", unit: milliseconds, runs: 3,
		contenders: func(b *bench) []contender {
			atOnce := func(n int) func(...string) float64 {
				return func(args ...string) float64 {
					return b.wall(append([]string{"sh", "-c", inOwnDirectories, fmt.Sprint(max(b.size(n), 2))}, args...)...)
				}
			}
			return append(each(b.against(gated, rawHost), atOnce(50), "true"), each([]wrapper{gated.named("5 at once")}, atOnce(5), "true")...)
		},
		targets: append([]target{{name: "5 at once", factor: 10}}, aheadOfPeers...),
	}},
		containerRows("podman/", lab.Podman),
		containerRows("podman/rootless-", lab.PodmanRootless),
	)
}

// inOwnDirectories runs its arguments $0 times at once. Two srt cannot share a workspace.
const inOwnDirectories = `mkdir -p $(seq $0); seq $0 | xargs -P $0 -I @@ env -C @@ "$@"`

// hosts returns n names, half of them wildcards, with rawHost last.
func (b *bench) hosts(n int) []string {
	var hosts []string
	for i := range b.size(n) - 1 {
		hosts = append(hosts, fmt.Sprintf("%shost%d.test", strings.Repeat("*.", i%2), i))
	}
	return append(hosts, rawHost)
}

// rules returns the flags that allow [bench.hosts].
func (b *bench) rules(n int) []string {
	return []string{"--profile", b.write(fmt.Sprint(n, ".toml"), `allow = ["`+strings.Join(b.hosts(n), "\",\n\"")+"\"]\n")}
}

func (b *bench) useLabRegistry() { b.write(".npmrc", "registry=https://"+npmHost+"/\n") }

// serialSequence is how Gemini CLI starts a proxied sandbox, with both networks
// already there. The proxy's own arguments come last.
const serialSequence = `tool=$0 image=$1 stop=$2; shift 2
$tool images -q $image
$tool network inspect serial-inner
$tool network inspect serial-outer
$tool run --rm --init --name serial-proxy --network serial-outer -p 127.0.0.1:8877:8877 "$@" &
for try in $(seq 200); do curl -s -m 1 http://127.0.0.1:8877 && break; sleep 0.25; done
[ $try -lt 200 ]
$tool network connect serial-inner serial-proxy
$tool run --rm -i --init --network serial-inner $image true
$tool rm -f $stop serial-proxy`

var (
	// nodeProxy is of Gemini CLI's kind, and leanProxy the fastest that could be.
	nodeProxy = []string{"-v", "/usr:/usr:ro", "-v", "/lib:/lib:ro", "-v", "/lib64:/lib64:ro", lab.Busybox,
		"/usr/bin/node", "-e", `require("http").createServer((_, answer) => answer.end()).listen(8877)`}
	leanProxy = []string{lab.Busybox, "httpd", "-f", "-p", "8877"}
)

func containerRows(prefix, engine string) []row {
	tool := strings.TrimSuffix(engine, "-rootless")
	bare := wrapper{tool + " run", []string{tool, "run", "--rm", lab.Busybox}}
	return []row{{
		name: prefix + "gated", work: "`true`, gate on, cold", engine: engine, unit: milliseconds, runs: 11,
		contenders: func(b *bench) []contender {
			b.shell(tool + " network create --internal serial-inner; " + tool + " network create serial-outer")
			b.undo = append(b.undo, func() { _ = b.command(tool, "network", "rm", "serial-inner", "serial-outer").Run() })
			atOnce := ""
			if tool == lab.Podman {
				atOnce = "--time=0" // as Docker does
			}
			sequence := func(proxy []string) func() float64 {
				return func() float64 {
					return b.wall(append([]string{"sh", "-ec", serialSequence, tool, lab.Busybox, atOnce}, proxy...)...)
				}
			}
			return append(each([]wrapper{gated}, b.wall, "true"), contender{"sequence", sequence(nodeProxy)}, contender{"lean sequence", sequence(leanProxy)})
		},
		targets: []target{{name: "sequence", factor: 0.5}, {name: "lean sequence"}},
	}, {
		name: prefix + "plain", work: "`true`, no rules", engine: engine, unit: milliseconds, runs: 11,
		contenders: func(b *bench) []contender { return each([]wrapper{sbx(), bare}, b.wall, "true") },
		targets:    []target{{name: bare.name, factor: 0.8}},
	}, {
		name: prefix + "api", work: "`true`, gate on, second execution through the Go API", engine: engine, unit: milliseconds, runs: 11,
		contenders: func(b *bench) []contender {
			return append([]contender{b.api("sbx", "time", "1")}, each([]wrapper{bare}, b.wall, "true")...)
		},
		targets: []target{{name: bare.name, factor: 0.6}},
	}}
}
