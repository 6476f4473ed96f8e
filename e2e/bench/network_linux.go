package main

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sbx-run/sbx/e2e/lab"
)

const gibibyte = 1 << 30

// traffic describes the two rows that each kind of traffic has: one large
// download, and many small ones.
type traffic struct {
	name, work string
	engine     string
	route      string // see fetcher
	// wrappers returns sbx, its peers and its baselines.
	wrappers func(*bench) []wrapper
	// peersConnect makes the peers use CONNECT, since they lack the route.
	peersConnect bool
	bulk, many   []target
}

func (t traffic) rows() []row {
	contenders := func(action string, count int) func(*bench) []contender {
		return func(b *bench) []contender {
			wrappers, route := t.wrappers(b), t.route
			if t.peersConnect {
				route = "connect"
			}
			return append(each(wrappers[:1], b.figure, loadName, action, b.count(count), t.route),
				each(wrappers[1:], b.figure, loadName, action, b.count(count), route)...)
		}
	}
	return []row{
		{name: t.name + "bulk", work: "1 GiB, " + t.work, engine: t.engine, unit: throughput, runs: 5, contenders: contenders("bulk", gibibyte), targets: t.bulk, nativeBounds: true},
		{name: t.name + "many", work: "1 KiB each, 16 at a time, " + t.work, engine: t.engine, unit: rate, runs: 5, contenders: contenders("many", 4000), targets: t.many},
	}
}

var (
	bulkTargets = []target{{name: "codex", factor: 2}, {name: "direct", factor: 0.75}}
	manyTargets = []target{{name: "codex", factor: 2}, {name: "direct"}}
)

func allowing(host string, flags ...string) func(*bench) []wrapper {
	return func(b *bench) []wrapper { return b.against(sbx(flags...), host, unsandboxed) }
}

func tunnelRows(prefix, engine string) []row {
	return traffic{
		name: prefix + "tunnel-", work: "new CONNECT tunnels", engine: engine, route: "connect",
		wrappers: allowing(rawHost, "--allow", rawHost), bulk: bulkTargets, many: manyTargets,
	}.rows()
}

// throughProxy runs its arguments beside `sbx proxy`.
const throughProxy = `sbx proxy --allow ` + rawHost + ` --listen 127.0.0.1:18877 & trap "kill $!" EXIT
HTTPS_PROXY=http://127.0.0.1:18877 "$@"`

func networkRows() []row {
	rows := tunnelRows("net/", "")
	for _, t := range []traffic{{
		name: "net/direct-", work: "direct connections, with `--audit`", route: "direct", peersConnect: true,
		wrappers: func(b *bench) []wrapper { return allowing(rawHost, "--allow", rawHost, "--audit", b.Home+"/audit")(b) },
		bulk:     bulkTargets, many: manyTargets,
	}, {
		name: "net/socks-", work: "SOCKS5", route: "socks", wrappers: allowing(rawHost, "--allow", rawHost),
	}, {
		name: "net/http-", work: "plain HTTP", route: "http", wrappers: allowing(webHost, "--allow", webHost+":80"),
	}, {
		name: "net/terminated-", work: "HTTPS that sbx terminates and the peers do not", route: "https",
		wrappers: allowing(webHost, "--allow", "GET https://"+webHost+"/*"),
	}, {
		name: "net/rules-", work: "CONNECT with 10,000 rules", route: "connect",
		wrappers: func(b *bench) []wrapper {
			return slices.Concat([]wrapper{sbx(b.rules(10_000)...)}, b.peers(b.hosts(10_000)...), []wrapper{unsandboxed})
		},
	}, {
		name: "net/proxy-", work: "CONNECT through `sbx proxy`", engine: lab.Native, route: "connect",
		wrappers: func(b *bench) []wrapper {
			return b.against(wrapper{"sbx", []string{"sh", "-c", throughProxy, "sh"}}, rawHost, unsandboxed)
		},
	}} {
		if t.bulk == nil {
			t.bulk, t.many = aheadOfPeers, aheadOfPeers
		}
		rows = append(rows, t.rows()...)
	}
	return slices.Concat(rows, []row{{
		name: "net/open", work: "Memory with 5,000 open tunnels", engine: lab.Native, unit: megabytes, runs: 3,
		contenders: func(b *bench) []contender {
			return append(each([]wrapper{gated}, b.footprint, loadName, "hold", b.count(5000), "connect"),
				each([]wrapper{gated.named("500 tunnels")}, b.footprint, loadName, "hold", b.count(500), "connect")...)
		},
		targets: []target{{plus: 150}, {name: "500 tunnels", factor: 10}},
	}, {
		name: "net/npm", work: "`npm install` of 300 packages under `@npm`", unit: milliseconds, runs: 5,
		contenders: npmInstall, targets: []target{{name: "direct", factor: 1.15}},
	}})
}

func npmInstall(b *bench) []contender {
	b.useLabRegistry()
	dependencies := map[string]string{}
	for i := range b.size(300) {
		dependencies[fmt.Sprint("package", i)] = "1.0.0"
	}
	b.write("work/package.json", fmt.Sprintf(`{"name": "app", "dependencies": %s}`, get(json.Marshal(dependencies))))
	cold := func(args ...string) float64 {
		took := b.wall(args...)
		b.shell("test -f node_modules/package0/lib/0.js; rm -rf node_modules package-lock.json ~/.npm")
		return took
	}
	return each([]wrapper{sbx("--allow", "@npm"), unsandboxed}, cold, "npm", "install", "--no-audit", "--no-fund", "--no-update-notifier")
}
