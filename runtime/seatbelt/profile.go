// Package seatbelt is the native engine on macOS. It renders a plan as a
// deny-by-default profile, and starts the guest under it with sandbox-exec.
package seatbelt

import (
	"fmt"
	"strconv"
	"strings"
)

// profile is a program in Seatbelt's language, SBPL. Paths are its parameters
// and never part of its text, so no name needs quoting.
type profile struct {
	text   strings.Builder
	paths  []string
	number map[string]int
}

// rule adds an action and its operations, for what any of the filters match.
// It adds nothing without one: such a rule would match everything.
func (p *profile) rule(head string, filters ...string) {
	if len(filters) > 0 {
		fmt.Fprintf(&p.text, "(%s\n  %s)\n", head, strings.Join(filters, "\n  "))
	}
}

func (p *profile) param(path string) string {
	n, known := p.number[path]
	if !known {
		if p.number == nil {
			p.number = map[string]int{}
		}
		n = len(p.paths)
		p.number[path], p.paths = n, append(p.paths, path)
	}
	return `(param "P` + strconv.Itoa(n) + `")`
}

// subpath matches a path and all that is below it.
func (p *profile) subpath(path string) string { return "(subpath " + p.param(path) + ")" }

// literal matches one path.
func (p *profile) literal(path string) string { return "(literal " + p.param(path) + ")" }

func each[T any](values []T, filter func(T) string) []string {
	filters := make([]string, len(values))
	for i, value := range values {
		filters[i] = filter(value)
	}
	return filters
}

// arguments returns sandbox-exec's options.
func (p *profile) arguments() []string {
	args := []string{"-p", p.text.String()}
	for n, path := range p.paths {
		args = append(args, "-D", "P"+strconv.Itoa(n)+"="+path)
	}
	return args
}
