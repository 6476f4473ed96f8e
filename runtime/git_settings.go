package runtime

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// maskFilter gives git the staged content of a file in place of its mask's.
const maskFilter = `[filter "sbx-masked"]
	clean = git cat-file blob :0:%f
	smudge = cat
	required = true
`

// stageGitSettings keeps git in a Linux sandbox from committing what the user
// would not: a file that they ignore everywhere, or a mask in place of a file.
// The settings come in at git's lowest level, and only if there are any.
func (p *Plan) stageGitSettings() error {
	var errs []error
	staged := 0
	stage := func(content string) string {
		staged++
		name := fmt.Sprint("git-settings-", staged)
		errs = append(errs, os.WriteFile(filepath.Join(p.Scratch, name), []byte(content), 0o644))
		return p.Inside(name)
	}
	config := ""
	if p.git.Ignore != "" {
		config = "[core]\n\texcludesFile = " + stage(p.git.Ignore) + "\n"
	}
	for gitDir, patterns := range p.maskPatterns() {
		attributes := ""
		for _, pattern := range patterns {
			attributes += gitString(pattern) + " filter=sbx-masked\n"
		}
		settings := fmt.Sprintf("[core]\n\texcludesFile = %s\n\tattributesFile = %s\n%s",
			stage(p.git.Ignore+"\n"+strings.Join(patterns, "\n")), stage(attributes), maskFilter)
		config += fmt.Sprintf("[includeIf %s]\n\tpath = %s\n", gitString("gitdir:"+gitPattern(gitDir)), stage(settings))
	}
	if config != "" {
		p.env["GIT_CONFIG_SYSTEM"] = stage("[include]\n\tpath = /etc/gitconfig\n" + config)
	}
	return errors.Join(errs...)
}

// maskPatterns names the workspace's masked files, by the git directory of the nearest work tree.
func (p *Plan) maskPatterns() map[string][]string {
	patterns := map[string][]string{}
	for _, e := range p.Paths {
		if e.Access >= Read || e.Dir || !Within(e.Path, p.Roots.Workspace) {
			continue
		}
		for tree := filepath.Dir(e.Path); tree != filepath.Dir(tree) && filepath.Base(tree) != ".git"; tree = filepath.Dir(tree) {
			if gitDir, found := p.git.Dirs[tree]; found {
				patterns[gitDir] = append(patterns[gitDir], gitPattern(e.Path[len(tree):]))
				break
			}
		}
	}
	return patterns
}

// gitPattern matches a path, and keeps to one line.
func gitPattern(path string) string {
	return strings.NewReplacer("\n", "?", "\r", "?").Replace(escapeAny(filepath.ToSlash(path), `\*?[ `))
}

func gitString(text string) string { return `"` + escapeAny(text, `\"`) + `"` }

func escapeAny(text, special string) string {
	for _, c := range special {
		text = strings.ReplaceAll(text, string(c), `\`+string(c))
	}
	return text
}
