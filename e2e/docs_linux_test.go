package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sbx-run/sbx/e2e/lab"
)

// The docs use fixed ports and names, so these tests do not run beside others.

func TestCommandsInTheDocs(t *testing.T) {
	project := exampleProject(NewCase(t, native, false))
	for _, page := range pages(t) {
		t.Run(page, func(t *testing.T) { runPage(t, project, page, readPage(t, page)) })
	}
}

func TestEveryHelpHasAnExampleThatWorks(t *testing.T) {
	c := NewCase(t, native, false)
	_, list, _ := strings.Cut(c.Sbx("--help").Run().OK().Stdout, "COMMANDS:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	commands := []string{""}
	for line := range strings.Lines(list) {
		if name := strings.Fields(line)[0]; name != "help," {
			commands = append(commands, name)
		}
	}
	usage := readSource(t, "docs/usage.md")
	var examples []codeBlock
	for _, command := range commands {
		help := c.Sbx(strings.Fields(command + " --help")...).Run().OK()
		_, example, _ := strings.Cut(help.Stdout, "Example:\n")
		example, _, _ = strings.Cut(example, "\n\n")
		help.Check(strings.Contains(example, "sbx "+command), "an example")
		block := codeBlock{language: "sh", text: example}
		if strings.Contains(example, "--listen") {
			block.mark = "serves"
		}
		examples = append(examples, block)
		for _, name := range append(regexp.MustCompile(`(?m)^ +--[a-z-]+`).FindAllString(help.Stdout, -1), "sbx "+command) {
			help.Check(strings.Contains(usage, "`"+strings.TrimSpace(name)), "%s in docs/usage.md", name)
		}
	}
	if len(commands) < 10 {
		t.Errorf("found only the commands %q", commands)
	}
	runPage(t, exampleProject(c), "--help", examples)
}

// runPage runs a page's blocks in order, in one new project.
func runPage(t *testing.T, project func(*Case), page string, blocks []codeBlock) {
	var c *Case
	ready := func() *Case {
		if c == nil {
			c = NewCase(t, native, false)
			project(c)
			c.Setenv("SBX_ENGINE", "")
			c.Setenv("PATH", c.Path("~/bin")+":"+strings.TrimSpace(c.Host("echo $PATH").Stdout))
		}
		return c
	}
	for _, block := range blocks {
		where := fmt.Sprintf("%s:%d", page, block.line)
		first, _, _ := strings.Cut(block.text, "\n")
		switch file, named := strings.CutPrefix(first, "# "); {
		case block.language == "toml" && named && filepath.Ext(file) == ".toml":
			ready().Write(file, block.text)
		case block.language == "yaml" && file == ".gitlab-ci.yml":
			var jobs map[string]struct{ Script []string }
			ready().Must(yaml.Unmarshal([]byte(block.text), &jobs))
			for _, job := range jobs {
				runBlock(c, where, codeBlock{text: strings.Join(job.Script, "\n")})
			}
		case slices.Contains([]string{"go", "json", "mermaid", "text", "toml", "yaml", "powershell"}, block.language):
		case block.language != "sh":
			t.Errorf("%s: a block of %q is neither run nor known to hold no commands", where, block.language)
		case block.mark == "", block.mark == "fails", block.mark == "serves":
			runBlock(ready(), where, block)
		default:
			if err := checkMark(t, page, block); err != nil {
				t.Errorf("%s: %v", where, err)
			}
		}
	}
}

func runBlock(c *Case, where string, block codeBlock) Result {
	c.Helper()
	script := block.text
	for _, engine := range []string{lab.Docker, lab.Podman} {
		needing := regexp.MustCompile(`(?m)^.*(--engine |=)` + engine + `\b.*$`)
		lines := needing.FindAllString(script, -1)
		if lines == nil {
			continue
		} else if !slices.Contains(Engines(), engine) {
			c.Logf("%s: leaving out %q, since SBX_TEST_ENGINES does not name %s", where, lines, engine)
			script = needing.ReplaceAllString(script, "")
			continue
		}
		var err error
		c.Daemon, err = Lab.Daemon(engine)
		c.Must(err)
		standInImages(c, strings.Join(lines, "\n"))
		if engine == lab.Podman {
			c.Setenv("CONTAINER_HOST", "unix://"+c.Daemon.Socket)
		}
	}
	shell := func(script string) *Cmd { return c.Program("bash", "-eo", "pipefail", "-c", script, where) }
	switch block.mark {
	case "serves":
		return shell("exec " + strings.TrimSpace(script)).Start().Await("listening on").Signal(syscall.SIGTERM).Wait().OK()
	case "fails":
		r := shell(script).Run()
		return r.Check(r.Status != 0 && r.Status < 125, "the command to run, and fail")
	default:
		return shell(script).Run().OK()
	}
}

// checkMark checks what can be checked of a block that is not run here.
func checkMark(t *testing.T, page string, block codeBlock) error {
	route, isInstall := strings.CutPrefix(block.mark, "install=")
	switch {
	case slices.Contains([]string{"macos", "windows", "ubuntu", "fedora"}, block.mark):
		return nil
	case isInstall && page == "docs/install.md" && (route == "packages" || installRoutes[route] != ""):
		return nil
	case block.mark == "ci":
		run := readSource(t, ".ci/run")
		for _, other := range readPage(t, "docs/install.md") {
			if strings.HasPrefix(other.mark, "install=") {
				run += other.text
			}
		}
		for _, command := range block.commands() {
			if !strings.Contains(run, command) {
				return fmt.Errorf("neither .ci/run nor TestInstall runs %q", command)
			}
		}
		return nil
	case block.mark == "contributor":
		return checkContributorCommands(t, block)
	}
	return fmt.Errorf("unknown mark %q", block.mark)
}

// checkContributorCommands sees that the targets and packages that they name exist.
func checkContributorCommands(t *testing.T, block codeBlock) error {
	for _, command := range block.commands() {
		match := regexp.MustCompile(`\bmake ([a-z0-9-]+)|\bgo (?:test|run) (?:.* )?(\./[a-z0-9/]*)`).FindStringSubmatch(command)
		if match == nil {
			return fmt.Errorf("%q is neither make nor go", command)
		} else if match[1] != "" && !strings.Contains(readSource(t, "Makefile"), "\n"+match[1]+":") {
			return fmt.Errorf("the Makefile has no target %s", match[1])
		} else if _, err := os.Stat(filepath.Join(checkout, match[2])); err != nil {
			return err
		}
	}
	return nil
}

func TestLinksInTheDocs(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[)#]`).FindAllStringSubmatch(readSource(t, page), -1) {
			if _, err := os.Stat(filepath.Join(checkout, filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
