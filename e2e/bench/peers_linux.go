package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sbx-run/sbx/e2e/lab"
)

// Codex counts the lab's documentation addresses as local, hence allow_local_binding.
const codexConfig = `check_for_update_on_startup = false
default_permissions = "bench"
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", metrics_exporter = "none", trace_exporter = "none" }
features.network_proxy = true

[permissions.bench]
extends = ":workspace"

[permissions.bench.network]
enabled = true
allow_local_binding = true

[permissions.bench.network.domains]
`

const srtConfig = `{
	"network": {"allowedDomains": %s, "deniedDomains": []},
	"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
}`

// peers returns codex and srt, allowed to reach the hosts. They are native
// sandboxes, so there are none beside a container engine.
func (b *bench) peers(hosts ...string) []wrapper {
	if b.engine != lab.Native {
		return nil
	}
	installed := filepath.Join(cmp.Or(os.Getenv("SBX_TOOLS"), os.Getenv("HOME")+"/.cache/sbx-run-tools"), "peers")
	modules := b.Home + "/peers/node_modules"
	if err := b.Mount(installed+"/node_modules", modules); err != nil {
		must(fmt.Errorf("`scripts/setup.sh bench` installs the peers: %w", err))
	}
	codex := get(filepath.Glob(modules + "/@openai/codex-linux-*/vendor/*/bin/codex"))
	if len(codex) == 0 {
		must(errors.New("codex has no native executable for this machine"))
	}
	domains := []byte(codexConfig)
	for _, host := range hosts {
		domains = fmt.Appendf(domains, "%q = \"allow\"\n", host)
	}
	b.write(".codex/config.toml", string(domains))
	b.write(".srt-settings.json", fmt.Sprintf(srtConfig, get(json.Marshal(hosts))))
	return []wrapper{{"codex", []string{codex[0], "sandbox", "--"}}, {"srt", []string{modules + "/.bin/srt", "--"}}}
}

// against returns first, then the peers with the hosts allowed, then the baselines.
func (b *bench) against(first wrapper, host string, baselines ...wrapper) []wrapper {
	return append(append([]wrapper{first}, b.peers(host)...), baselines...)
}

// aheadOfPeers is the target of every row that has no sharper one.
var aheadOfPeers = []target{{name: "codex", factor: 1}, {name: "srt", factor: 1}, {name: "direct"}}
