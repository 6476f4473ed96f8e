package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// setting is one variable of git's configuration. Section and name are in lower case.
type setting struct {
	section, subsection, name string
	value                     string
	bare                      bool // has no "=", which git reads as true
}

func (s setting) is(section, name string) bool {
	return s.section == section && s.subsection == "" && s.name == name
}

// lastValue returns the value that git would use, or "".
func lastValue(settings []setting, section, name string) (value string) {
	for _, s := range settings {
		if s.is(section, name) {
			value = s.value
		}
	}
	return value
}

var errConfigSyntax = errors.New("not valid git configuration")

// parseConfig reads the syntax of git-config(1). Whatever it might read
// differently from git is an error, since a file that passes is trusted.
func parseConfig(text string) ([]setting, error) {
	if strings.Contains(text, "\x00") {
		return nil, errConfigSyntax // git would cut a name short there
	}
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n") + "\n"
	var settings []setting
	var current setting
	for ok := true; ok; {
		switch text = strings.TrimLeft(text, " \t\r\n"); {
		case text == "":
			return settings, nil
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			current.section, current.subsection, text, ok = cutHeader(text[1:])
		default:
			s := current
			s.name, text = cutWord(text, "-")
			text = strings.TrimLeft(text, " \t")
			if s.bare = text[0] == '\n'; !s.bare {
				if text[0] != '=' {
					return nil, errConfigSyntax
				}
				s.value, text, ok = cutValue(text[1:])
			}
			ok = ok && s.section != "" && s.name != "" && s.name[0] >= 'a'
			settings = append(settings, s)
		}
	}
	return nil, errConfigSyntax
}

// cutWord splits off letters, digits and the extra characters. Text must end in a newline.
func cutWord(text, extra string) (word, rest string) {
	end := strings.IndexFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(extra, r)
	})
	return strings.ToLower(text[:end]), text[end:]
}

func cutHeader(text string) (section, subsection, rest string, ok bool) {
	word, text := cutWord(text, "-.")
	section, subsection, dotted := strings.Cut(word, ".")
	if text[0] == ']' {
		return section, subsection, text[1:], !dotted || subsection != ""
	}
	quoted, ok := strings.CutPrefix(strings.TrimLeft(text, " \t"), `"`)
	if !ok || dotted || text[0] == '"' {
		return "", "", "", false
	}
	var name []byte
	for i := 0; quoted[i] != '\n'; i++ {
		if quoted[i] == '"' {
			rest, ok = strings.CutPrefix(quoted[i+1:], "]")
			return section, string(name), rest, ok && len(name) > 0
		}
		if quoted[i] == '\\' && quoted[i+1] != '\n' {
			i++
		}
		name = append(name, quoted[i])
	}
	return "", "", "", false
}

func cutValue(text string) (value, rest string, ok bool) {
	var out []byte
	quoted, solid := false, 0 // solid is the length without trailing blanks
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n', !quoted && (c == '#' || c == ';'):
			return string(out[:solid]), text[i:], !quoted
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			out = append(out, c)
		case text[i+1] == '\n':
			i++
		default:
			i++
			escape := strings.IndexByte(`ntb"\`, text[i])
			if escape < 0 {
				return "", "", false
			}
			out = append(out, "\n\t\b\"\\"[escape])
		}
		solid = len(out)
	}
	return string(out[:solid]), "", !quoted
}

// formatConfig writes settings as git itself would.
func formatConfig(settings []setting) string {
	quoteName := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	quoteValue := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)
	var out strings.Builder
	previous := ""
	for _, s := range settings {
		header := "[" + s.section + "]\n"
		if s.subsection != "" {
			header = "[" + s.section + ` "` + quoteName.Replace(s.subsection) + "\"]\n"
		}
		if header != previous {
			out.WriteString(header)
			previous = header
		}
		value := quoteValue.Replace(s.value)
		if strings.ContainsAny(value, "#;\r") || strings.Trim(value, " ") != value {
			value = `"` + value + `"`
		}
		if s.bare {
			out.WriteString("\t" + s.name + "\n")
		} else {
			out.WriteString("\t" + s.name + " = " + value + "\n")
		}
	}
	return out.String()
}

// configFile is one file of configuration, without what it includes.
type configFile struct {
	path     string // as git names it, with links unresolved
	text     string
	settings []setting
	err      error
}

func readConfig(path string) configFile {
	file := configFile{path: path}
	if file.text, file.err = readSmall(path); file.err == nil {
		file.settings, file.err = parseConfig(file.text)
	}
	return file
}

// configLoader reads configuration together with the files that it includes.
type configLoader struct {
	home    string
	applies func(condition, file string) bool // for includeIf; nil takes every one
	visit   func(configFile)                  // optional; sees missing files too
}

// load returns the settings of the files in the order that git reads them.
func (l configLoader) load(paths ...string) (settings []setting) {
	const maxDepth, maxFiles = 10, 256 // the first is git's own limit
	seen := map[string]bool{}
	var include func(path string, depth int)
	include = func(path string, depth int) {
		if depth > maxDepth || len(seen) >= maxFiles || seen[path] {
			return
		}
		seen[path] = true
		file := readConfig(path)
		if l.visit != nil {
			l.visit(file)
		}
		dir, _ := filepath.Split(path)
		for _, s := range file.settings {
			settings = append(settings, s)
			conditional := s.section == "includeif" && s.name == "path" && (l.applies == nil || l.applies(s.subsection, path))
			if s.value != "" && (conditional || s.is("include", "path")) {
				include(anchor(dir, expandHome(s.value, l.home)), depth+1)
			}
		}
	}
	for _, path := range paths {
		include(path, 0)
	}
	return settings
}

func expandHome(path, home string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok && home != "" {
		return anchor(home, rest)
	}
	return path
}

// userConfigs lists the files that git reads before a repository's own.
func userConfigs(home string) (paths []string) {
	add := func(variable, name, fallback string) {
		if value := os.Getenv(variable); value != "" {
			fallback = filepath.Join(value, name)
		}
		if filepath.IsAbs(fallback) {
			paths = append(paths, fallback)
		}
	}
	add("GIT_CONFIG_SYSTEM", "", "/etc/gitconfig")
	if os.Getenv("GIT_CONFIG_GLOBAL") == "" {
		add("XDG_CONFIG_HOME", "git/config", filepath.Join(home, ".config/git/config"))
	}
	add("GIT_CONFIG_GLOBAL", "", filepath.Join(home, ".gitconfig"))
	return paths
}
