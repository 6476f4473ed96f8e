package network

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A request is what rules see of an HTTP request.
type request struct {
	method    string
	cleartext bool
	rawPath   string // as the origin gets it
	rawQuery  string
	path      pathReadings
	// ambiguity says how the origin might take the request for another than the
	// one that rules see. No method rule allows such a request.
	ambiguity string
	upgrade   bool
}

func newRequest(r *http.Request, cleartext bool) request {
	req := request{
		method:    r.Method,
		cleartext: cleartext,
		rawPath:   cmp.Or(escapedPath(r.URL), "/"),
		rawQuery:  r.URL.RawQuery,
		upgrade:   r.Header.Get("Upgrade") != "",
	}
	var err error
	switch req.path, err = readPath(req.rawPath); {
	case err != nil:
		req.ambiguity = err.Error()
	case r.Method != strings.ToUpper(r.Method):
		req.ambiguity = "the method is not in upper case"
	case r.ContentLength != 0 && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		req.ambiguity = "a " + r.Method + " has a body"
	case overrides(r.Header) || req.hasParameter("_method="):
		req.ambiguity = "the request overrides its own method or path"
	case r.Method == http.MethodPost && strings.HasSuffix(req.path[1], "/git-upload-pack") && !isGitFetch(r):
		req.ambiguity = "a POST to git-upload-pack is not a git fetch"
	}
	return req
}

// escapedPath returns the path as the client wrote it, with the bytes that a URL
// cannot hold escaped. On meeting one, net/url would also turn %2F into a slash.
func escapedPath(u *url.URL) string {
	if escaped := u.EscapedPath(); u.RawPath == "" || escaped == u.RawPath {
		return escaped
	}
	return escapeAllBut("/%!$&'()*+,;=:@[]", u.RawPath)
}

const gitFetchType = "application/x-git-upload-pack-request"

// isGitFetch tells a fetch from a form. The * in a rule for */git-upload-pack also
// matches a forge's pages for making a file of that name, and would let data out.
func isGitFetch(r *http.Request) bool {
	return r.URL.RawQuery == "" && slices.Equal(r.Header["Content-Type"], []string{gitFetchType})
}

// overrides reports whether a header asks a web framework to change the method or the path.
func overrides(h http.Header) bool {
	for name := range h {
		switch strings.ReplaceAll(strings.ToLower(name), "_", "-") {
		case "x-http-method-override", "x-http-method", "x-method-override", "x-original-method", "x-original-url", "x-rewrite-url":
			return true
		}
	}
	return false
}

// hasParameter reports whether a server might find name=value in the query. An
// empty value stands for any.
func (r request) hasParameter(want string) bool {
	want = strings.ToLower(want)
	query := strings.ToLower(unescapeFully(r.rawQuery))
	for parameter := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
		if parameter == want || strings.HasSuffix(want, "=") && strings.HasPrefix(parameter, want) {
			return true
		}
	}
	return false
}

// announcedPush returns the POST that follows r, if r opens a git push. Judging
// that as well stops a push before the origin hears of it.
func (r request) announcedPush() (request, bool) {
	repository, ok := strings.CutSuffix(r.rawPath, "/info/refs")
	if !ok || !r.hasParameter("service=git-receive-pack") {
		return request{}, false
	}
	u, err := url.ParseRequestURI(repository + "/git-receive-pack")
	if err != nil {
		return request{}, false
	}
	return newRequest(&http.Request{Method: http.MethodPost, URL: u}, r.cleartext), true
}

func (r request) allowedBy(rule *Rule) bool {
	return r.ambiguity == "" && rule.cleartext == r.cleartext && rule.hasMethod(r.method) &&
		(!r.upgrade || rule.method == anyMethod) &&
		(rule.query == "" || rule.query == r.rawQuery) && rule.path.matchesAll(r.path)
}

func (r request) deniedBy(rule *Rule) bool {
	return rule.hasMethod(r.method) && (rule.query == "" || r.hasParameter(rule.query)) && rule.path.matchesAny(r.path)
}

// judgeRequest decides on one HTTP request to d.
func (p *policy) judgeRequest(d destination, r request) decision {
	v := p.judge(d)
	if v.Allowed && r.method == http.MethodTrace {
		return denied("TRACE would echo credentials that the gate adds", "")
	}
	if !v.inspect {
		return v
	}
	v = p.matchRequest(d, r)
	if push, ok := r.announcedPush(); ok && v.Allowed {
		if next := p.matchRequest(d, push); !next.Allowed {
			if !next.Explicit {
				next.Reason = "no rule allows a git push"
			}
			return next
		}
	}
	return v
}

func (p *policy) matchRequest(d destination, r request) decision {
	if _, some := p.deny.find(d); some.rule != nil {
		if m := p.deny.findRequest(d, r.path, r.deniedBy); m.rule != nil {
			return deniedBy(m.rule)
		}
		if r.ambiguity != "" {
			return denied(r.ambiguity, "")
		}
	}
	whole, _ := p.allow.find(d)
	m := p.allow.findRequest(d, r.path, r.allowedBy)
	switch {
	case m.rule != nil && (m.exact || !whole.exact):
		return p.guardLiteral(d, allowedBy(m))
	case whole.rule != nil:
		return p.guardLiteral(d, allowedBy(whole))
	case r.ambiguity != "":
		return denied(r.ambiguity, d.rule())
	case r.upgrade:
		return denied("no rule allows a protocol upgrade", r.rule(d, anyMethod))
	default:
		return denied(clip("no rule allows "+r.method+" "+r.rawPath), r.rule(d, r.method))
	}
}

// rule returns the narrowest rule that allows r.
func (r request) rule(d destination, method string) string {
	rule, err := ParseRule(method + " " + scheme(r.cleartext) + "://" + d.String() + r.rawPath)
	if err != nil || strings.Contains(r.rawPath, "*") || len(r.rawPath) > maxEventText {
		return d.rule()
	}
	return rule.String()
}
