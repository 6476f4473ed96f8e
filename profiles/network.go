package profiles

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/network"
)

// Network is a policy's part of the gate's configuration, with presets expanded.
type Network struct {
	Allow, Deny []network.Rule
	Secrets     []network.Secret // Name and To only, once for each name
}

// Network validates p and expands its presets. It calls ask once for each
// preset in use whose tool knows the registry.
func (p Policy) Network(ask Registries) (Network, error) {
	d, err := p.parse()
	if err != nil {
		return Network{}, err
	}
	known := map[*preset][]string{}
	sites := func(of *preset) (_ []string, err error) {
		if _, ok := known[of]; !ok {
			known[of], err = ask.sites(of, p.HostPorts)
		}
		return known[of], err
	}
	var n Network
	if n.Allow, err = d.allow.expand(sites, (*preset).downloads); err != nil {
		return Network{}, err
	}
	if n.Deny, err = d.deny.expand(sites, (*preset).everything); err != nil {
		return Network{}, err
	}
	for _, secret := range d.secrets {
		to, err := secret.to.expand(sites, (*preset).secureDownloads)
		if err != nil {
			return Network{}, err
		}
		if len(to) == 0 {
			return Network{}, fmt.Errorf("the secret %s has no HTTPS destination, and is sent to no other", secret.name)
		}
		n.Secrets = append(n.Secrets, network.Secret{Name: secret.name, To: to})
	}
	return n, nil
}

// declared is a policy's network settings, parsed but not expanded.
type declared struct {
	allow, deny ruleSet
	secrets     []declaredSecret // sorted by name
}

type declaredSecret struct {
	name string
	to   ruleSet
}

type ruleSet struct {
	rules   []network.Rule
	presets []*preset
}

func (p Policy) declaredNetwork() (d declared, err error) {
	if d.allow, err = parseRuleSet(p.Allow); err != nil {
		return d, err
	}
	if d.deny, err = parseRuleSet(p.Deny); err != nil {
		return d, err
	}
	d.secrets, err = parseSecrets(p.Secrets, d.allow)
	return d, err
}

func parseRuleSet(entries []string) (ruleSet, error) {
	var s ruleSet
	for _, entry := range network.SplitRules(strings.Join(entries, ",")) {
		if err := s.add(entry); err != nil {
			return ruleSet{}, err
		}
	}
	return s, nil
}

func (s *ruleSet) add(entry string) error {
	if !strings.HasPrefix(entry, "@") {
		rule, err := network.ParseRule(entry)
		s.rules = append(s.rules, rule)
		return err
	}
	p := findPreset(entry)
	if p == nil {
		return unknownPreset(entry)
	}
	if !slices.Contains(s.presets, p) {
		s.presets = append(s.presets, p)
	}
	return nil
}

func (s ruleSet) empty() bool { return len(s.rules)+len(s.presets) == 0 }

// spelling turns a preset and its sites into rules.
type spelling func(p *preset, sites []string) []string

func (s ruleSet) expand(sitesOf func(*preset) ([]string, error), spell spelling) ([]network.Rule, error) {
	all := slices.Clone(s.rules)
	for _, p := range s.presets {
		sites, err := sitesOf(p)
		if err != nil {
			return nil, err
		}
		rules, err := p.parseRules(spell(p, sites))
		if err != nil {
			return nil, err
		}
		all = append(all, rules...)
	}
	return all, nil
}

func parseSecrets(entries []string, allow ruleSet) ([]declaredSecret, error) {
	var secrets []declaredSecret
	for _, entry := range entries {
		name, list, _ := strings.Cut(entry, "@")
		destinations := network.SplitRules(list)
		// The entry stays out of this error: it may be the secret's value.
		if !isIdentifier(name) || len(destinations) == 0 {
			return nil, hint.Errorf("write the variable's name and where it may go, as in NPM_TOKEN@@npm or API_KEY@api.example.com",
				"a secret must have the form NAME@RULE")
		}
		i, found := slices.BinarySearchFunc(secrets, name, func(s declaredSecret, name string) int { return strings.Compare(s.name, name) })
		if !found {
			secrets = slices.Insert(secrets, i, declaredSecret{name: name})
		}
		for _, to := range destinations {
			if findPreset("@"+to) != nil {
				if slices.ContainsFunc(allow.rules, func(r network.Rule) bool { return strings.EqualFold(hostPattern(r), to) }) {
					return nil, hint.Errorf(fmt.Sprintf("write %s@@%s for the preset, or %[1]s@%[2]s:443 for the host", name, to),
						"secret %s: %q is both a preset and an allowed host", name, to)
				}
				to = "@" + to
			}
			if err := secrets[i].to.add(to); err != nil {
				return nil, fmt.Errorf("secret %s: %w", name, err)
			}
		}
	}
	return secrets, nil
}

func isIdentifier(name string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789") == ""
}

func namesRequests(r network.Rule) bool { return strings.Contains(r.String(), "://") }

// hostPattern is a rule's canonical spelling without its method, port and path.
func hostPattern(r network.Rule) string {
	host := r.String()
	if namesRequests(r) {
		host, _ = splitSite(host)
	}
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		return host[:i]
	}
	return host
}
