package terminal

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape makes text safe to print on one line of a terminal or a log: control
// characters, direction marks and invalid UTF-8 are spelled out as in Go.
func Escape(text string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r != utf8.RuneError && strconv.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return safe.String()
}
