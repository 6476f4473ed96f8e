// Command manual writes sbx's manual page and shell completions into a
// directory, laid out as under /usr/share.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	_ "embed"

	urfave "github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/internal/cli"
)

//go:embed templates.txt
var templates string

// flag is one flag, as the templates need it.
type flag struct {
	Names []string // with their dashes
	// Value names its argument, if it takes one.
	Value, Usage string
}

// TakesPath reports whether file names complete its argument.
func (f flag) TakesPath() bool {
	return strings.Contains(f.Value, "FILE") || f.Value == "PATH" || f.Value == "DIR"
}

// Choices lists the words that complete its argument.
func (f flag) Choices() string {
	if f.Value == "ENGINE" {
		return "auto native docker podman"
	}
	return ""
}

func flagsOf(commands ...*urfave.Command) (flags []flag) {
	seen := map[string]bool{}
	for _, command := range commands {
		for _, each := range command.Flags {
			usage := each.(urfave.DocGenerationFlag).GetUsage()
			if seen[usage] {
				continue
			}
			seen[usage] = true
			f := flag{Usage: strings.ReplaceAll(usage, "`", "")}
			if quoted := strings.Split(usage, "`"); len(quoted) > 1 {
				f.Value = quoted[1]
			}
			for _, name := range each.Names() {
				f.Names = append(f.Names, "--"[:min(len(name), 2)]+name)
			}
			flags = append(flags, f)
		}
	}
	return flags
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual DIR")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(dir string) error {
	app := cli.App()
	all, err := template.New("").Funcs(template.FuncMap{
		"flags":    flagsOf,
		"allFlags": func() []flag { return flagsOf(app.Commands...) },
		"join":     strings.Join,
		"trim":     strings.TrimLeft,
		"takesCmd": func(c *urfave.Command) bool { return strings.Contains(c.UsageText, "CMD") },
		"roff":     strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`).Replace,
		"fish":     strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace,
		"zsh":      strings.NewReplacer("'", `'\''`, "[", `\[`, "]", `\]`, ":", `\:`, "$", `\$`).Replace,
	}).Parse(templates)
	if err != nil {
		return err
	}
	for name, path := range map[string]string{
		"man":  "man/man1/sbx.1.gz",
		"bash": "bash-completion/completions/sbx",
		"zsh":  "zsh/site-functions/_sbx",
		"fish": "fish/vendor_completions.d/sbx.fish",
	} {
		var text bytes.Buffer
		if filepath.Ext(path) == ".gz" {
			packed := gzip.NewWriter(&text)
			err = errors.Join(all.ExecuteTemplate(packed, name, app), packed.Close())
		} else {
			err = all.ExecuteTemplate(&text, name, app)
		}
		path = filepath.Join(dir, path)
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, text.Bytes(), 0o644)); err != nil {
			return err
		}
	}
	return nil
}
