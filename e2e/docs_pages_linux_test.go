package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A codeBlock is a fenced block of a page. docs/testing.md lists the marks.
type codeBlock struct {
	line           int
	language, mark string
	text           string
}

func pages(t *testing.T) []string {
	t.Helper()
	names := []string{"README.md"}
	entries, err := os.ReadDir(filepath.Join(checkout, "docs"))
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".md" {
			names = append(names, "docs/"+entry.Name())
		}
	}
	return names
}

func readSource(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(checkout, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func readPage(t *testing.T, name string) (blocks []codeBlock) {
	t.Helper()
	var open *codeBlock
	var indent, previous string
	for i, line := range strings.Split(readSource(t, name), "\n") {
		before, info, fence := strings.Cut(line, "```")
		switch fence = fence && strings.TrimSpace(before) == ""; {
		case fence && open == nil:
			open, indent = &codeBlock{line: i + 1}, before
			open.language, open.mark, _ = strings.Cut(info, " ")
		case fence:
			blocks, open = append(blocks, *open), nil
		case open != nil:
			open.text += strings.TrimPrefix(line, indent) + "\n"
		case previous == "" && strings.HasPrefix(line, "    "):
			t.Errorf("%s:%d: an indented block cannot say what it holds; fence it", name, i+1)
		}
		previous = line
	}
	return blocks
}

// commands lists a block's lines, less their comments.
func (b codeBlock) commands() (lines []string) {
	for line := range strings.Lines(strings.ReplaceAll(b.text, "\\\n", "")) {
		if line, _, _ = strings.Cut(" "+line, " #"); strings.TrimSpace(line) != "" {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// exampleProject starts the hosts that the docs name. The function that it
// returns makes a case's workspace the project that they assume.
func exampleProject(c *Case) func(*Case) {
	c.Server("example.com", "api.example.com").Origin()
	registry := c.Server(c.Domain("registry"))
	registry.HTTPS(443, npmSite(c, registry.URL()))
	var lock string
	return func(c *Case) {
		c.Helper()
		useNpm(c, registry)
		c.Write("package.json", `{"name": "app", "version": "1.0.0", "dependencies": {"@lab/dep": "1.0.0"}, "scripts": {"test": "node -e 0"}}`)
		if lock == "" {
			c.Host("npm install --package-lock-only --no-audit --no-update-notifier")
			lock = c.Read("package-lock.json")
		}
		c.Write("package-lock.json", lock)
		c.Write("Makefile", "test:\n\t@echo tested on $$SANDBOX\n")
		c.Write("scripts/proxy.js", geminiProxy)
		c.Write("~/bin/my-agent", "#!/bin/sh -e\ncurl -fsS -H \"Authorization: Bearer $API_KEY\" https://api.example.com >>NOTES; git add NOTES; git commit -qm notes\n")
		c.Host("git init -q; git config --global user.name Tester; git config --global user.email tester@lab.test; git add -A; git commit -qm first")
		c.Env = append(c.Env, "NPM_TOKEN=npm-token", "API_KEY=api-key")
	}
}

// standInImages gives a case's daemon the images that a script would pull or
// build on, made of the host's own programs.
func standInImages(c *Case, script string) {
	c.Helper()
	if image := regexp.MustCompile(`--image (\S*node:\S+)`).FindStringSubmatch(script); image != nil {
		c.Host(busyboxRoot + `mkdir -p usr/local/bin usr/bin; ln -s /bin/env usr/bin
			node=$(command -v node); npm=$(realpath "$(command -v npm)")
			cp $node usr/local/bin; ln -s $npm usr/local/bin/npm
			cp -RL --parents ${npm%/bin/*} $(ldd $node | grep -o '/.*\.so[^ ]*') .
			[ ! -d /usr/share/nodejs ] || cp -a --parents /usr/share/nodejs /usr/share/node_modules . || true
			tar --owner=0 --group=0 -cf ~/root.tar .; rm -r ~/root`)
		c.Must(c.Daemon.Import(image[1], strings.NewReader(c.Read("~/root.tar"))))
	}
	if _, wanted, found := strings.Cut(script, "apt-get install -y "); found {
		wanted, _, _ = strings.Cut(wanted, "'")
		_, packages, _ := strings.Cut(readSource(c.T, "Dockerfile.sandbox"), `PACKAGES="`)
		packages, _, _ = strings.Cut(packages, `"`)
		base, mirror := aptImage(c, strings.Fields(packages+" "+wanted)...)
		// A build's own resolver would be outside the lab.
		c.Host("cd ~/root; sed -i s/" + mirror.Name + "/" + mirror.Addr.String() + "/ etc/apt/sources.list; tar --owner=0 --group=0 -cf ~/root.tar .; rm -r ~/root")
		c.Must(c.Daemon.Import(base, strings.NewReader(c.Read("~/root.tar"))))
		c.Setenv("SBX_BASE_IMAGE", base)
	}
}
