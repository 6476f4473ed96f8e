package profiles

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/network"
)

// Extend returns the profile text existing with rules added to its allow list,
// less those that the list already covers. Comments and layout stay as they
// are. With no existing text it writes a new profile.
func Extend(existing []byte, rules []string) ([]byte, error) {
	if len(existing) == 0 {
		existing = fmt.Appendf(nil, "version = %d\nallow = []\n", formatVersion)
	}
	doc, err := parseDocument("the profile", existing)
	if err != nil {
		return nil, err
	}
	own, err := doc.policy(func(string) (Policy, error) { return Policy{}, nil })
	if err != nil {
		return nil, err
	}
	before, err1 := own.parse()
	wanted, err2 := parseRuleSet(rules)
	if err := cmp.Or(err1, err2, own.Merge(Policy{Allow: rules}).Validate()); err != nil {
		return nil, err
	}
	missing := sortedSet(wanted.without(before.allow, network.Rule.Covers).names())
	if len(missing) == 0 {
		return existing, nil
	}

	newline := "\n"
	if bytes.Contains(existing, []byte("\r\n")) {
		newline = "\r\n"
	}
	var lines string
	for _, rule := range missing {
		quoted, _ := json.Marshal(rule) // JSON's escapes are TOML's too
		lines += "  " + string(quoted) + "," + newline
	}
	endLine := func(text string) string {
		if text = strings.TrimRight(text, " \t"); strings.HasSuffix(text, "\n") {
			return text
		}
		return text + newline
	}
	text := string(doc.text)
	if allow, ok := doc.find("allow"); ok {
		head, tail := splitAtListEnd(text, allow)
		text = endLine(head) + lines + tail
	} else {
		text = endLine(text) + "allow = [" + newline + lines + "]" + newline
	}
	return slices.Concat(existing[:len(existing)-len(doc.text)], []byte(text)), nil
}

// splitAtListEnd cuts valid TOML before the bracket that closes a list of
// strings, and sees to it that the last element has its comma.
func splitAtListEnd(text string, list setting) (head, tail string) {
	last, comma := list.at, ""
	if len(list.items) > 0 {
		last, comma = list.items[len(list.items)-1], ","
	}
	start := int(last.Offset + last.Length)
	end := start
	for ; text[end] != ']'; end++ {
		switch text[end] {
		case ',':
			comma = ""
		case '#':
			end += strings.IndexByte(text[end:], '\n')
		}
	}
	return text[:start] + comma + text[start:end], text[end:]
}
