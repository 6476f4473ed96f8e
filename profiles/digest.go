package profiles

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/network"
)

// Digest returns the SHA-256 of the declared policy, in hex. Order, duplicates
// and spelling do not change it, and neither does the machine: paths count
// relative to the roots, and a preset by its name and definition, not by what
// its tool answers.
func (p Policy) Digest(r Roots) (string, error) {
	d, err := p.parse()
	if err != nil {
		return "", err
	}
	// One line for each fact, and none for a default, so that a field
	// added later leaves existing digests as they are.
	var facts facts
	facts.addRules("allow", d.allow, allowSpelling)
	facts.addRules("deny", d.deny, func(rule network.Rule) string { return rule.AsDeny().String() })
	for _, secret := range d.secrets {
		facts.addRules("secret "+secret.name, secret.to, allowSpelling)
	}
	for path, level := range p.pathRules(r.portable) {
		addFact(&facts, []string{hidden: "hide", readable: "read", writable: "write"}[level], path)
	}
	for _, path := range p.Sockets {
		addFact(&facts, "socket", r.portable(path))
	}
	if p.Home != "" {
		addFact(&facts, "home", r.portable(p.Home))
	}
	addFact(&facts, "read_host", p.ReadHost)
	addFact(&facts, "env", p.Env...)
	addFact(&facts, "timeout", int64(p.Timeout))
	addFact(&facts, "memory", p.Memory)
	addFact(&facts, "pids", p.PIDs)
	addFact(&facts, "cpus", p.CPUs)
	addFact(&facts, "publish", p.Publish...)
	addFact(&facts, "host_port", p.HostPorts...)
	addFact(&facts, "image", p.Image)
	addFact(&facts, "setup", p.Setup)
	addFact(&facts, "runtime", p.Runtime)
	addFact(&facts, "proxy_command", p.ProxyCommand)
	return fmt.Sprintf("%x", sha256.Sum256([]byte("sbx policy 1\n"+strings.Join(sortedSet(facts), "")))), nil
}

type facts []string

func addFact[T comparable](f *facts, key string, values ...T) {
	var zero T
	for _, value := range values {
		if value != zero {
			// Hex, because which characters %q escapes depends on the Go release.
			*f = append(*f, fmt.Sprintf("%s %x\n", key, fmt.Sprint(value)))
		}
	}
}

func (f *facts) addRules(key string, s ruleSet, spell func(network.Rule) string) {
	for _, rule := range s.rules {
		addFact(f, key, spell(rule))
	}
	for _, p := range s.presets {
		sites := p.sites
		if p.asksTool() {
			sites = []string{"registry/"}
		}
		for _, rule := range p.downloads(sites) {
			addFact(f, key, p.name+" "+rule)
		}
	}
}

// allowSpelling leaves out port 443, which an allow rule implies.
func allowSpelling(rule network.Rule) string {
	if text := rule.String(); text != hostPattern(rule)+":443" {
		return text
	}
	return hostPattern(rule)
}

func sortedSet[T cmp.Ordered](values []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}
