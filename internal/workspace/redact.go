package workspace

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	urlUserinfo = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`([A-Za-z][\w+.-]*)://([^/\s]+)@`)
	})
	variablesOnly = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^["']?(\$\{\w+\??\}:?)*["']?$`)
	})
	credentialLine = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(?:token|password|passphrase|secret|_auth|key|\botp)(?:\[\])?["']?\s*[=:](.*)`)
	})
)

// stripUserinfo removes credentials from the URLs in text. A lone user name is
// often a token, except in ssh's URLs.
func stripUserinfo(text string) string {
	if !strings.Contains(text, "@") || !strings.Contains(text, "://") {
		return text
	}
	return urlUserinfo().ReplaceAllStringFunc(text, func(match string) string {
		scheme, userinfo, _ := strings.Cut(strings.TrimSuffix(match, "@"), "://")
		if variablesOnly().MatchString(userinfo) || strings.Contains(scheme, "ssh") && !strings.Contains(userinfo, ":") {
			return match
		}
		return scheme + "://"
	})
}

// redactConfig returns git configuration without its credentials, if it has any.
func redactConfig(file configFile) (text string, changed bool) {
	var kept []setting
	for _, s := range file.settings {
		if isCredential(s) {
			continue
		}
		if s.value = stripUserinfo(s.value); s.name == "proxy" && !strings.Contains(s.value, "://") {
			s.value = s.value[strings.LastIndex(s.value, "@")+1:]
		}
		kept = append(kept, s)
	}
	// Rewriting also drops comments, where old credentials linger.
	if slices.Equal(kept, file.settings) && stripUserinfo(file.text) == file.text &&
		!strings.Contains(strings.ToLower(file.text), "authorization:") {
		return "", false
	}
	return formatConfig(kept), true
}

func isCredential(s setting) bool {
	if s.section == "credential" || stripUserinfo(s.subsection) != s.subsection {
		return true
	}
	return slices.ContainsFunc([]string{"extraheader", "token", "password", "pass", "secret", "apikey"},
		func(suffix string) bool { return strings.HasSuffix(s.name, suffix) })
}

// redactSettings removes the credentials from an .npmrc or .pypirc. Lines that
// are no setting go too, since nothing says that they are harmless.
func redactSettings(text string) string {
	var out strings.Builder
	credentialIndent := -1 // deeper lines continue a credential's value
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		if content != "" && credentialIndent >= 0 && indent > credentialIndent {
			continue
		}
		if content != "" {
			credentialIndent = -1
		}
		if match := credentialLine().FindStringSubmatch(content); match != nil {
			if credentialIndent = indent; !variablesOnly().MatchString(strings.TrimSpace(match[1])) {
				continue
			}
		}
		if content == "" || indent > 0 || strings.ContainsAny(content[:1], "#;[") || strings.ContainsAny(content, "=:") {
			out.WriteString(stripUserinfo(line))
		}
	}
	return out.String()
}

// redactTracked is redactSettings for a file that git may know. If only
// credentials were appended it returns the staged bytes, so the checkout looks clean.
func redactTracked(text string, staged []blob) string {
	if len(staged) == 0 {
		return redactSettings(text)
	}
	const maxCuts = 32
	var cuts []int
	for _, b := range staged {
		cuts = append(cuts, min(b.size, len(text)))
	}
	for i := len(text) - 1; i >= 0 && len(cuts) < maxCuts; i-- {
		if text[i] == '\n' || text[i] == '\r' {
			cuts = append(cuts, i+1, i)
		}
	}
	for _, cut := range cuts {
		// A forged index could guess a token letter by letter, if a cut could fall inside one.
		appended, _, _ := strings.Cut(text[cut:], "\n")
		inLine := cut > 0 && text[cut-1] != '\n' && strings.TrimSpace(appended) != ""
		if inLine && !credentialLine().MatchString(appended) {
			continue
		}
		if isStaged(staged, text[:cut]) && strings.TrimSpace(redactSettings(text[cut:])) == "" {
			return text[:cut]
		}
	}
	return redactSettings(text)
}
