package runtime

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/workspace"
)

// environment maps variables' names to their values.
type environment map[string]string

func (e environment) add(more map[string]string) { maps.Copy(e, more) }

func (e environment) list() []string {
	list := make([]string, 0, len(e))
	for name, value := range e {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// passes reports whether a variable of the caller's reaches every command.
// Toolchains' locations come from the toolchain package, with their grants.
func passes(name string, image bool) bool {
	switch name {
	case "LANG", "LANGUAGE", "TZ", "TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE",
		"LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME",
		"CI", "SOURCE_DATE_EPOCH", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE", "GOVCS",
		"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL":
		return true
	case "PATH", "Path", "GOTOOLCHAIN":
		return !image
	}
	return false
}

// resolveEnv lays the caller's allowed variables under the toolchains'.
func (p *Plan) resolveEnv() {
	all := environment{"SANDBOX": p.Engine, "HUSKY": "0", "PWD": p.Dir}
	if name, email := workspace.Author(p.Roots.Workspace, p.Roots.Home); name != "" && email != "" {
		all.add(environment{"GIT_AUTHOR_NAME": name, "GIT_COMMITTER_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_COMMITTER_EMAIL": email})
	}
	var withheld []string
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if passes(name, p.View.Image) {
			all[name] = value
		} else if looksWanted(name) {
			withheld = append(withheld, name)
		}
	}
	all.add(p.env)
	p.env = all
	slices.Sort(withheld)
	p.Withheld.Variables = withheld
}

// finishEnv lays the policy's variables over all that sbx sets, and
// placeholders over those.
func (p *Plan) finishEnv() {
	for _, variable := range p.Policy.Env {
		name, value, given := strings.Cut(variable, "=")
		if !given {
			value, given = os.LookupEnv(name)
		}
		// sbx's own options there make the JVM trust the gate.
		if name == "JAVA_TOOL_OPTIONS" && p.env[name] != "" {
			value = p.env[name] + " " + value
		}
		if given {
			p.env[name] = value
		}
	}
	for _, secret := range p.Gate.Secrets {
		p.env[secret.Name] = secret.Placeholder
	}
	p.Withheld.Variables = slices.DeleteFunc(p.Withheld.Variables, func(name string) bool { return p.env[name] != "" })
	p.Env = p.env.list()
}

// looksWanted picks the variables worth naming after a failure, out of the
// dozens that any shell has.
func looksWanted(name string) bool {
	for part := range strings.SplitSeq(strings.ToUpper(name), "_") {
		switch part {
		case "TOKEN", "KEY", "SECRET", "PASSWORD", "CREDENTIALS", "DATABASE", "API":
			return true
		}
	}
	return false
}

// ProxyEnv returns the variables that send a command's clients to a proxy.
func (p *Plan) ProxyEnv(url string) []string {
	// Python's httpx fails on the bracketed form of ::1.
	bypass := "localhost,127.0.0.1,::1"
	if p.UserProxy != nil && p.UserProxy.NoProxy != "" {
		bypass += "," + p.UserProxy.NoProxy
	}
	return []string{
		"HTTP_PROXY=" + url, "HTTPS_PROXY=" + url, "NO_PROXY=" + bypass,
		"http_proxy=" + url, "https_proxy=" + url, "no_proxy=" + bypass,
	}
}
