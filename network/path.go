package network

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// encodedSlash stands for %2F in a decoded path, where control bytes cannot occur.
const encodedSlash = "\x00"

// A pathPattern is a decoded path in which * matches any text, slashes included.
type pathPattern string

func parsePathPattern(raw string) (pathPattern, error) {
	readings, err := readPath(raw)
	if err != nil {
		return "", err
	}
	pattern := readings[0]
	if strings.ContainsAny(pattern, ";?#%") || readings[1] != readings[2] || strings.Count(pattern, "*") != strings.Count(raw, "*") {
		return "", errors.New("the path of a rule cannot contain // /./ ; # or an encoded ? % *")
	}
	return pathPattern(pattern), nil
}

func (p pathPattern) String() string {
	return strings.ReplaceAll(escapeAllBut("/*@:+=!$&()"+encodedSlash, string(p)), encodedSlash, "%2F")
}

// escapeAllBut percent-encodes each byte of s that is neither unreserved nor in kept.
func escapeAllBut(kept, s string) string {
	const hex = "0123456789ABCDEF"
	var text strings.Builder
	for _, c := range []byte(s) {
		if isUnreserved(rune(c)) || strings.IndexByte(kept, c) >= 0 {
			text.WriteByte(c)
		} else {
			text.Write([]byte{'%', hex[c>>4], hex[c&15]})
		}
	}
	return text.String()
}

func isUnreserved(c rune) bool {
	return c < utf8.RuneSelf && (unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("-_.~", c))
}

func isParameter(query string) bool {
	name, value, ok := strings.Cut(query, "=")
	return ok && name != "" && strings.TrimFunc(name+value, isUnreserved) == ""
}

// pathReadings are the ways in which servers understand one path. The gate
// sends a path on untouched, so an allow rule must match every reading and a
// deny rule need match only one.
//
// The first keeps encoded slashes apart from real ones, and the rest do not.
type pathReadings [4]string

// readPath decodes a path as it stands in a request. It refuses one that might
// climb out of its prefix; no honest client sends those.
func readPath(raw string) (pathReadings, error) {
	plain, err := url.PathUnescape(raw)
	if err != nil || !strings.HasPrefix(raw, "/") {
		return pathReadings{}, errors.New("the path is malformed")
	}
	loose := unescapeFully(plain)
	if !utf8.ValidString(loose) || strings.ContainsFunc(loose, unicode.IsControl) || strings.Contains(loose, `\`) {
		return pathReadings{}, errors.New("the path has a backslash, a control character or invalid UTF-8")
	}

	// Servlet containers drop ;parameters, and many servers merge slashes.
	var merged strings.Builder
	for segment := range strings.SplitSeq(loose, "/") {
		segment, _, _ = strings.Cut(segment, ";")
		if segment == "." { // apt sends these, and they lead nowhere
			segment = ""
		}
		if name := cutAtDelimiter(segment); strings.HasPrefix(name, ".") && strings.Trim(name, ". ") == "" {
			return pathReadings{}, errors.New("the path has a dot segment")
		}
		if !strings.HasSuffix(merged.String(), "/") {
			merged.WriteByte('/')
		}
		merged.WriteString(segment)
	}

	strict := plain
	if strings.Count(plain, "/") != strings.Count(raw, "/") {
		strict, _ = url.PathUnescape(strings.NewReplacer("%2f", encodedSlash, "%2F", encodedSlash).Replace(raw)) // raw decoded above
	}
	return pathReadings{strict, plain, merged.String(), cutAtDelimiter(loose)}, nil
}

// cutAtDelimiter reads a path as a server does that decodes first and parses after.
func cutAtDelimiter(path string) string {
	if i := strings.IndexAny(path, ";?#"); i >= 0 {
		return path[:i]
	}
	return path
}

// unescapeFully decodes escapes however deeply nested, as a chain of servers
// might, and leaves a % that starts no escape as it is.
func unescapeFully(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for _, c := range []byte(s) {
		out = append(out, c)
		for n := len(out); n >= 3 && out[n-3] == '%'; n = len(out) {
			decoded, err := url.PathUnescape(string(out[n-3:]))
			if err != nil {
				break
			}
			out = append(out[:n-3], decoded...)
		}
	}
	return string(out)
}

func (p pathPattern) plain() string { return strings.ReplaceAll(string(p), encodedSlash, "/") }

func (p pathPattern) matchesAll(path pathReadings) bool {
	plain := p.plain()
	return glob(string(p), path[0]) && !slices.ContainsFunc(path[1:], func(s string) bool { return !glob(plain, s) })
}

// matchesAny also overlooks letter case and a final slash, as many servers do.
func (p pathPattern) matchesAny(path pathReadings) bool {
	pattern := strings.ToLower(p.plain())
	return slices.ContainsFunc(path[1:], func(s string) bool {
		s = strings.TrimSuffix(strings.ToLower(s), "/")
		return glob(pattern, s) || glob(pattern, s+"/")
	})
}

// contains holds if p matches o as text: only a * of p can match a * of o.
func (p pathPattern) contains(o pathPattern) bool { return glob(string(p), string(o)) }

func (p pathPattern) overlaps(o pathPattern) bool {
	a, b := strings.Split(p.plain(), "*"), strings.Split(o.plain(), "*")
	if len(a) == 1 || len(b) == 1 {
		return glob(p.plain(), o.plain()) || glob(o.plain(), p.plain())
	}
	aEnd, bEnd := a[len(a)-1], b[len(b)-1]
	return (strings.HasPrefix(a[0], b[0]) || strings.HasPrefix(b[0], a[0])) &&
		(strings.HasSuffix(aEnd, bEnd) || strings.HasSuffix(bEnd, aEnd))
}

func glob(pattern, s string) bool {
	head, pattern, wild := strings.Cut(pattern, "*")
	s, ok := strings.CutPrefix(s, head)
	if !ok || !wild {
		return ok && s == ""
	}
	for {
		var part string
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(s, part)
		}
		if _, s, ok = strings.Cut(s, part); !ok {
			return false
		}
	}
}
