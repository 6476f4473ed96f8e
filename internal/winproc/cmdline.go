// Package winproc starts Windows processes as os/exec cannot: in a job from the
// moment of their creation, and in an AppContainer.
package winproc

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"
)

// environmentBlock is what CreateProcess takes: one variable for each name
// whatever its letter case, the last one given, sorted and ended by NULs.
func environmentBlock(env []string) ([]uint16, error) {
	variables := map[string]string{}
	for _, variable := range env {
		if strings.Contains(variable, "\x00") {
			return nil, errors.New("a variable holds a NUL")
		} else if variable != "" {
			// The names of the drives' current directories start with "=".
			name, _, _ := strings.Cut(variable[1:], "=")
			variables[strings.ToUpper(variable[:1]+name)] = variable
		}
	}
	var sorted []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		sorted = append(sorted, variables[name])
	}
	return utf16.Encode([]rune(strings.Join(sorted, "\x00") + "\x00\x00")), nil
}

// isBatch reports whether Windows would hand a program to cmd.exe. It ignores
// trailing dots and spaces, as Windows does.
func isBatch(path string) bool {
	path = strings.ToLower(strings.TrimRight(path, ". "))
	return strings.HasSuffix(path, ".cmd") || strings.HasSuffix(path, ".bat")
}

// batchLine is the line on which cmd.exe runs a batch file, such as npm.cmd,
// with arguments that stay data. It refuses those that no quoting protects.
func batchLine(path string, args []string) (string, error) {
	var words []string
	for _, word := range append([]string{path}, args...) {
		if strings.ContainsAny(word, "\"%\r\n") {
			return "", errors.New(`a batch file cannot be given ", % or a line break safely`)
		}
		if word == "" || strings.ContainsAny(word, " \t&|<>^()!,;=") {
			// The program that gets it in the end reads \" as a quote.
			word = `"` + word + word[len(strings.TrimRight(word, `\`)):] + `"`
		}
		words = append(words, word)
	}
	return strings.Join(words, " "), nil
}
