package profiles

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/network"
)

func (w *widenings) network(now, before declared, oldEnv []string) error {
	var err error
	// What a tool will answer is not known here, so those presets stay as names.
	known := func(s ruleSet, spell spelling) ruleSet {
		rules, expandErr := s.expand(func(p *preset) ([]string, error) { return p.sites, nil }, spell)
		err = cmp.Or(err, expandErr)
		return ruleSet{splitDomains(rules), slices.DeleteFunc(slices.Clone(s.presets), func(p *preset) bool { return !p.asksTool() })}
	}
	allow, oldAllow := known(now.allow, (*preset).downloads), known(before.allow, (*preset).downloads)
	deny, oldDeny := known(now.deny, (*preset).everything), known(before.deny, (*preset).everything)

	// Only a rule for the whole host keeps the connection itself from being made.
	allow = allow.without(ruleSet{rules: deny.rules}, func(deny, allow network.Rule) bool { return !namesRequests(deny) && deny.Blocks(allow) })
	for _, name := range allow.without(oldAllow, network.Rule.Covers).names() {
		w.addIf(true, "allows %s", name)
	}
	lifted := oldDeny.without(deny, network.Rule.Blocks)
	lifted.rules = slices.DeleteFunc(lifted.rules, func(rule network.Rule) bool { return !mayDeny(rule, allow) })
	for _, name := range lifted.names() {
		w.addIf(!allow.empty(), "no longer denies %s", name)
	}

	for _, secret := range now.secrets {
		to := known(secret.to, (*preset).secureDownloads)
		if i := slices.IndexFunc(before.secrets, func(s declaredSecret) bool { return s.name == secret.name }); i >= 0 {
			to = to.without(known(before.secrets[i].to, (*preset).secureDownloads), network.Rule.Covers)
		}
		for _, name := range to.names() {
			// A command that held the value could send it anywhere already.
			w.addIf(!slices.Contains(oldEnv, secret.name), "sends the secret %s to %s", secret.name, name)
		}
	}
	return err
}

// without drops from s what one entry of other includes.
func (s ruleSet) without(other ruleSet, includes func(outer, inner network.Rule) bool) ruleSet {
	return ruleSet{
		rules: slices.DeleteFunc(slices.Clone(s.rules), func(inner network.Rule) bool {
			return slices.ContainsFunc(other.rules, func(outer network.Rule) bool { return includes(outer, inner) })
		}),
		presets: slices.DeleteFunc(slices.Clone(s.presets), func(p *preset) bool { return slices.Contains(other.presets, p) }),
	}
}

func (s ruleSet) names() []string {
	var names []string
	for _, rule := range s.rules {
		names = append(names, cmp.Or(rule.Source(), rule.String()))
	}
	for _, p := range s.presets {
		names = append(names, p.name)
	}
	return names
}

// splitDomains writes .example.com as its two halves, which separate rules may cover.
func splitDomains(rules []network.Rule) []network.Rule {
	var split []network.Rule
	for _, rule := range rules {
		if text := rule.String(); strings.HasPrefix(text, ".") {
			apex, err1 := network.ParseRule(text[1:])
			subdomains, err2 := network.ParseRule("*" + text)
			if err1 == nil && err2 == nil {
				split = append(split, apex, subdomains)
				continue
			}
		}
		split = append(split, rule)
	}
	return split
}

// mayDeny reports whether a deny rule could match something that allow lets
// through. It looks at hosts alone, because a deny rule matches requests more
// loosely than they are spelt. Any name may resolve to a denied address.
func mayDeny(deny network.Rule, allow ruleSet) bool {
	host := hostPattern(deny)
	address, _, _ := strings.Cut(strings.Trim(host, "[]"), "/")
	if _, err := netip.ParseAddr(address); err == nil || len(allow.presets) > 0 {
		return true
	}
	wholeHost, err := network.ParseRule(host + ":*")
	return err != nil || slices.ContainsFunc(allow.rules, wholeHost.Overlaps)
}
