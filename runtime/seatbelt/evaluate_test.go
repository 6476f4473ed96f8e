package seatbelt

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file reads sandbox-exec's arguments as Seatbelt does. It knows nothing
// of how they were made, and stops at whatever it does not understand.

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// expr is an atom, or a list whose first element is head.
type expr struct {
	head string
	list bool
	args []expr
}

type sbplRule struct {
	allow      bool
	operations []string
	filters    []expr
	errno      string
}

type compiled struct {
	t      fataler
	rules  []sbplRule
	params map[string]string
}

var tokenPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`;[^\n]*|#?"[^"\\\n]*"|[()]|[^\s()]+`) })

func compile(t fataler, args []string) *compiled {
	t.Helper()
	c := &compiled{t: t, params: map[string]string{}}
	var tokens []string
	for pair := range slices.Chunk(args, 2) {
		switch pair[0] {
		case "-p":
			tokens = slices.DeleteFunc(tokenPattern().FindAllString(pair[1], -1), func(token string) bool { return token[0] == ';' })
		case "-D":
			name, value, _ := strings.Cut(pair[1], "=")
			c.params[name] = value
		default:
			t.Fatalf("unknown option %q", pair[0])
		}
	}
	for len(tokens) > 0 {
		if form := c.parse(&tokens); form.head != "version" {
			c.addRule(form)
		}
	}
	return c
}

func (c *compiled) parse(tokens *[]string) expr {
	next := func() string {
		if len(*tokens) == 0 {
			c.t.Fatalf("a parenthesis is not closed")
		}
		token := (*tokens)[0]
		*tokens = (*tokens)[1:]
		return token
	}
	token := next()
	if token == ")" || len(token) > 1025 {
		c.t.Fatalf("Seatbelt cannot read %q", token)
	} else if token != "(" {
		return expr{head: token}
	}
	e := expr{head: next(), list: true}
	for len(*tokens) == 0 || (*tokens)[0] != ")" {
		e.args = append(e.args, c.parse(tokens))
	}
	next()
	return e
}

func (c *compiled) addRule(form expr) {
	if form.head != "allow" && form.head != "deny" {
		c.t.Fatalf("unknown action %q", form.head)
	}
	r := sbplRule{allow: form.head == "allow", errno: "EPERM"}
	for _, arg := range form.args {
		switch {
		case !arg.list:
			r.operations = append(r.operations, arg.head)
		case arg.head == "with":
			r.errno = arg.args[1].head
		default:
			r.filters = append(r.filters, arg)
		}
	}
	c.rules = append(c.rules, r)
}

// request is what an operation acts on.
type request struct {
	path, vnode string
	// name is a Mach service's, or a TCP address.
	name       string
	extensions []string
	// xpcService is a service that is looked up in a bundle, and target says whose a process is.
	xpcService, target string
}

// escapesDefault reports whether (deny default) cannot be relied on to stop a request.
func escapesDefault(operation string, r request) bool {
	return operation == "file-link" || operation == "file-clone" || strings.HasPrefix(operation, "process-info-") || r.xpcService != ""
}

// verdict returns "" or the error. A rule that names the operation beats one
// with a wildcard, one with filters beats one without, and then the last wins.
func (c *compiled) verdict(operation string, r request) string {
	best, answer := -1, "no rule at all"
	if escapesDefault(operation, r) {
		answer = ""
	}
	for _, rule := range c.rules {
		for _, named := range rule.operations {
			family, wildcard := strings.CutSuffix(named, "*")
			rank := 0
			switch {
			case named == operation:
				rank = 1000
			case wildcard && strings.HasPrefix(operation, family):
				rank = 2 * len(family)
			case named != "default" || escapesDefault(operation, r):
				continue
			}
			if len(rule.filters) > 0 {
				if rank++; !c.any(rule.filters, r) {
					continue
				}
			}
			if rank >= best {
				if best, answer = rank, rule.errno; rule.allow {
					answer = ""
				}
			}
		}
	}
	return answer
}

func (c *compiled) any(filters []expr, r request) bool {
	return slices.ContainsFunc(filters, func(f expr) bool { return c.matches(f, r) })
}

func (c *compiled) matches(f expr, r request) bool {
	switch f.head {
	case "literal":
		return r.path == c.text(f.args[0])
	case "subpath":
		dir := c.text(f.args[0])
		if dir != "/" && strings.HasSuffix(dir, "/") {
			c.t.Fatalf("Seatbelt refuses the subpath %q", dir)
		}
		const separator = string(filepath.Separator)
		return r.path == dir || strings.HasPrefix(r.path, strings.TrimSuffix(dir, separator)+separator)
	case "regex":
		pattern := c.text(f.args[0])
		if strings.Contains(pattern, "(?") || pattern[0] != '^' {
			c.t.Fatalf("Seatbelt would misread %s", pattern)
		}
		return regexp.MustCompile(pattern).MatchString(r.path)
	case "vnode-type":
		return r.vnode == f.args[0].head
	case "extension":
		return slices.Contains(r.extensions, c.text(f.args[0]))
	case "global-name":
		return r.name == c.text(f.args[0])
	case "xpc-service-name-prefix":
		return r.xpcService != "" && strings.HasPrefix(r.xpcService, c.text(f.args[0]))
	case "target":
		return r.target == f.args[0].head
	case "local", "remote":
		if f.args[0].head == "unix-socket" {
			return r.path != "" && c.matches(f.args[1], r)
		}
		return r.name == f.args[0].head+" "+c.text(f.args[1])
	case "require-not":
		return !c.matches(f.args[0], r)
	case "require-all":
		return !slices.ContainsFunc(f.args, func(f expr) bool { return !c.matches(f, r) })
	}
	c.t.Fatalf("unknown filter %q", f.head)
	return false
}

func (c *compiled) text(e expr) string {
	if !e.list {
		return strings.Trim(e.head, `#"`)
	}
	value, given := c.params[c.text(e.args[0])]
	if e.head != "param" || !given {
		c.t.Fatalf("%v is not a parameter that was given", e)
	}
	return value
}
