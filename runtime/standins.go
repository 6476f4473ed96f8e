package runtime

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// What follows stands in for mounts and for a network namespace, on the
// systems whose sandbox has neither.

// stageStandIns hands git and npm the redacted copies of their settings, whose
// originals the engine hides. Both come in at a level that the original outranks.
func (p *Plan) stageStandIns() error {
	var errs []error
	stage := func(name string, content []byte) string {
		errs = append(errs, os.WriteFile(p.Inside(name), content, 0o600))
		return p.Inside(name)
	}
	var includes []byte
	for i, e := range p.Paths {
		switch {
		case e.Access != Redacted:
		case e.Path == filepath.Join(p.Roots.Workspace, ".npmrc"):
			p.env["NPM_CONFIG_GLOBALCONFIG"] = stage("project-npmrc", e.Content)
		case filepath.Base(e.Path) == "config" && !strings.Contains(e.Path, "\n"):
			copied := gitString(filepath.ToSlash(stage(fmt.Sprint("gitconfig-", i), e.Content)))
			dir := escapeAny(filepath.ToSlash(filepath.Dir(e.Path)), `\*?[`)
			for _, pattern := range []string{dir, dir + "/worktrees/*"} {
				includes = fmt.Appendf(includes, "[includeIf %s]\n\tpath = %s\n", gitString("gitdir:"+pattern), copied)
			}
		}
	}
	if includes != nil {
		p.env["GIT_CONFIG_SYSTEM"] = stage("gitconfig", includes)
	}
	return errors.Join(errs...)
}

// WithClientSettings points Node and the JVM, which ignore the proxy variables,
// at a proxy on loopback. It also keeps the JVM from IPv4-mapped addresses,
// which Seatbelt does not take for localhost.
func WithClientSettings(env []string, proxyPort uint16) []string {
	const java = "JAVA_TOOL_OPTIONS="
	options := fmt.Sprintf("%s-Djava.net.preferIPv4Stack=true -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=%[2]d"+
		" -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=%[2]d", java, proxyPort)
	env = slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		more, found := strings.CutPrefix(variable, java)
		if found {
			options += " " + more
		}
		return found
	})
	// First, so that the policy's own value wins.
	return append([]string{"NODE_USE_ENV_PROXY=1", options}, env...)
}
