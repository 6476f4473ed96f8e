package profiles

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/xrash/smetrics"

	"github.com/sbx-run/sbx/internal/hint"
)

// Validate reports the first bad value in p, or the first settings that
// contradict each other.
func (p Policy) Validate() error {
	_, err := p.parse()
	return err
}

// parse validates p and returns its network settings.
func (p Policy) parse() (declared, error) {
	d, err := p.declaredNetwork()
	if err == nil {
		err = cmp.Or(p.checkPaths(), p.checkEnv(), p.checkNumbers(), p.checkText(), p.checkConflicts(d))
	}
	return d, err
}

func (p Policy) checkPaths() error {
	paths := slices.Concat(p.Read, p.Write, p.Hide, p.Sockets)
	if p.Home != "" {
		paths = append(paths, p.Home)
	}
	for _, path := range paths {
		switch {
		case path == "":
			return hint.Errorf("write . for the workspace itself", "a path is empty")
		case strings.ContainsRune(path, 0):
			return fmt.Errorf("the path %q has a NUL character", path)
		case path[0] == '~' && !startsAtHome(path):
			return hint.Errorf("write it out in full, or as ./"+path+" if it is in the workspace", "bad path %q: only ~ and ~/ are expanded", path)
		}
	}
	return nil
}

func (p Policy) checkEnv() error {
	seen := map[string]string{}
	for _, entry := range p.Env {
		name := variableName(entry)
		if name == "" || strings.ContainsFunc(name, unicode.IsSpace) || strings.ContainsAny(name, "*$,") || strings.ContainsRune(entry, 0) {
			return hint.Errorf("write one NAME or NAME=VALUE at a time", "bad variable %q", name)
		}
		if other, ok := seen[name]; ok && other != entry {
			return hint.Errorf("keep one of them", "the variable %s is given twice, with different values", name)
		}
		seen[name] = entry
	}
	return nil
}

func (p Policy) checkNumbers() error {
	switch {
	case p.Timeout < 0, p.Memory < 0, p.PIDs < 0, p.CPUs < 0:
		return hint.Errorf("leave it out for no limit", "a limit is negative: timeout %v, memory %d, pids %d, cpus %v", p.Timeout, p.Memory, p.PIDs, p.CPUs)
	case math.IsNaN(p.CPUs), math.IsInf(p.CPUs, 0), p.CPUs > 0 && p.CPUs < 0.01:
		return hint.Errorf("write a number of at least 0.01, such as 0.5 or 2", "bad CPU limit %v", p.CPUs)
	case slices.Contains(p.Publish, 0), slices.Contains(p.HostPorts, 0):
		return errBadPort
	}
	return nil
}

var errBadPort = errors.New("a port is a number from 1 to 65535")

func (p Policy) checkText() error {
	for _, name := range []string{p.Image, p.Runtime} {
		if strings.ContainsFunc(name, func(c rune) bool { return c <= ' ' }) {
			return fmt.Errorf("the name %q has a space or a control character", name)
		}
	}
	for _, line := range []string{p.Setup, p.ProxyCommand} {
		if strings.ContainsRune(line, 0) || line != "" && strings.TrimSpace(line) == "" {
			return fmt.Errorf("the command %q is blank or has a NUL character", line)
		}
	}
	return nil
}

func (p Policy) checkConflicts(d declared) error {
	if p.ProxyCommand != "" && (!d.allow.empty() || !d.deny.empty() || len(d.secrets) > 0) {
		return hint.Errorf("put the rules in that proxy and use a -proxied profile, or drop --proxy-command",
			"--proxy-command replaces the gate, so it cannot be combined with network rules or secrets")
	}
	for _, secret := range d.secrets {
		if hasVariable(p.Env, secret.name) {
			return hint.Errorf("drop --env "+secret.name+": the command gets a placeholder under that name",
				"%s is a secret, and --env would show its value to the command", secret.name)
		}
	}
	for _, port := range p.Publish {
		if slices.Contains(p.HostPorts, port) {
			return hint.Errorf("use another port for one of them", "port %d is given to both --publish and --host-port", port)
		}
	}
	return nil
}

// suggest is the hint for a name that is none of the known ones.
func suggest(name, what string, known []string) string {
	distance := func(s string) int { return smetrics.WagnerFischer(strings.ToLower(name), s, 1, 1, 1) }
	best := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(best) <= max(2, len(best)/3) {
		return "did you mean " + best + "?"
	}
	return "the " + what + " are " + strings.Join(known, ", ")
}
