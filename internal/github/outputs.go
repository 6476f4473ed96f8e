package github

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxOutputs is what GitHub lets a job pass on.
const maxOutputs = 1 << 20

// IsOutputName reports whether a workflow's expressions can name such an output.
func IsOutputName(name string) bool {
	for i, c := range name {
		letter := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (i == 0 || c != '-' && (c < '0' || c > '9')) {
			return false
		}
	}
	return name != ""
}

// SelectOutputs reads what a command wrote to its private GITHUB_OUTPUT, and
// returns the declared values and the names of the others.
func SelectOutputs(content []byte, declared []string) (values map[string]string, others []string, err error) {
	all, err := parseOutputs(string(content))
	if err != nil {
		return nil, nil, fmt.Errorf("the command's $%s: %w", OutputVariable, err)
	}
	values = map[string]string{}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(all)) {
		value := all[name]
		if !slices.Contains(declared, name) {
			others = append(others, name)
			continue
		}
		if !utf8.ValidString(value) || strings.Contains(value, "\x00") {
			return nil, nil, fmt.Errorf("the output %s is not UTF-8 text", name)
		}
		if size += len(value); size > maxOutputs {
			return nil, nil, fmt.Errorf("the output %s takes the outputs beyond %d MiB", name, maxOutputs>>20)
		}
		values[name] = value
	}
	return values, others, nil
}

// parseOutputs reads NAME=VALUE lines, and NAME<<END blocks. The last value of a name holds.
func parseOutputs(text string) (map[string]string, error) {
	lines := strings.Split(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"), "\n")
	values := map[string]string{}
	for i := 0; i < len(lines); i++ {
		name, value, isPair := strings.Cut(lines[i], "=")
		switch {
		case lines[i] == "":
			continue
		case strings.Contains(name, "<<"):
			var end string
			name, end, _ = strings.Cut(lines[i], "<<")
			length := slices.Index(lines[i+1:], end)
			if end == "" || length < 0 {
				return nil, fmt.Errorf("line %d starts a block that has no end", i+1)
			}
			value = strings.Join(lines[i+1:i+1+length], "\n")
			i += length + 1
		case !isPair:
			return nil, fmt.Errorf("line %d is neither NAME=VALUE nor NAME<<END", i+1)
		}
		values[name] = value
	}
	return values, nil
}

// SetOutputs makes values the step's outputs. Each is a block whose end was
// chosen after the command ended, so no value can start another.
func SetOutputs(values map[string]string) error {
	var text strings.Builder
	end := "sbx-" + rand.Text()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&text, "\n%s<<%s\n%s\n%[2]s\n", name, end, values[name])
	}
	return appendTo(OutputVariable, text.String())
}
