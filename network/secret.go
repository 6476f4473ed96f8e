package network

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx-run/sbx/internal/hint"
)

// A Secret is a value that the sandbox knows only by its placeholder. The gate
// swaps the two in the headers of requests that match To, over verified TLS.
type Secret struct {
	Name, Placeholder, Value string
	To                       []Rule
}

// String returns the name alone, so that printing a Config shows no value.
func (s Secret) String() string { return s.Name }

func (s Secret) validate() error {
	switch {
	case s.Placeholder == "" || s.Value == "":
		return fmt.Errorf("secret %s is empty", s.Name)
	case strings.ContainsFunc(s.Value, unicode.IsControl):
		return hint.Errorf("look for a line break at its end", "secret %s holds a control character, which no HTTP header can carry", s.Name)
	case slices.ContainsFunc(s.To, func(r Rule) bool { return r.kind == publicHosts }):
		return hint.Errorf("name the host that should get it", "secret %s would go to every host", s.Name)
	case !slices.ContainsFunc(s.To, func(r Rule) bool { return !r.cleartext && r.port != portHTTP }):
		return hint.Errorf("name a destination that speaks HTTPS", "secret %s has no destination: secrets are sent over TLS only", s.Name)
	}
	return nil
}

type scopedSecret struct {
	Secret
	scope *index
}

func (s scopedSecret) mayGoTo(d destination) bool {
	whole, request := s.scope.find(d)
	return whole.rule != nil || request.rule != nil
}

func (s scopedSecret) goesWith(d destination, r request) bool {
	whole, _ := s.scope.find(d)
	return !r.cleartext && (whole.rule != nil || s.scope.findRequest(d, r.path, r.allowedBy).rule != nil)
}

// A swap exchanges placeholders and values for one request. The zero swap does nothing.
type swap struct {
	secrets []Secret
	// inserted pairs each text that went to the origin with what the sandbox had written.
	inserted []string
}

func (p *policy) swapFor(d destination, r request) *swap {
	var s swap
	for _, secret := range p.secrets {
		if secret.goesWith(d, r) {
			s.secrets = append(s.secrets, secret.Secret)
			s.inserted = append(s.inserted, secret.Value, secret.Placeholder)
		}
	}
	return &s
}

// reveal puts the values into a request's headers.
func (s *swap) reveal(h http.Header) {
	if len(s.secrets) == 0 {
		return
	}
	for name, values := range h {
		if describesRequest(name) {
			continue
		}
		for i, value := range values {
			values[i] = s.revealBasic(s.revealText(value))
		}
	}
}

// describesRequest reports whether a header is of a kind that holds no credential.
// Honest servers quote those in error pages, as in "unsupported media type X".
func describesRequest(name string) bool {
	first, _, _ := strings.Cut(name, "-")
	last := name[strings.LastIndexByte(name, '-')+1:]
	return slices.Contains([]string{"Accept", "Content", "If", "Expect", "Origin", "Prefer", "Referer"}, first) ||
		slices.Contains([]string{"Agent", "Range", "Version"}, last) || strings.HasSuffix(name, "Request-Id")
}

func (s *swap) revealText(text string) string {
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret.Placeholder, secret.Value)
	}
	return text
}

func (s *swap) revealBasic(header string) string {
	kind, encoded, _ := strings.Cut(header, " ")
	if !strings.EqualFold(kind, "Basic") {
		return header
	}
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	revealed := s.revealText(string(decoded))
	if err != nil || revealed == string(decoded) {
		return header
	}
	reencoded := base64.StdEncoding.EncodeToString([]byte(revealed))
	s.inserted = append(s.inserted, reencoded, encoded)
	return kind + " " + reencoded
}

// conceal undoes reveal in a response's headers. Honest servers echo some
// request headers, such as X-Correlation-Id.
func (s *swap) conceal(h http.Header) {
	if len(s.secrets) == 0 {
		return
	}
	for _, values := range h {
		for i, value := range values {
			values[i] = s.concealText(value)
		}
	}
}

func (s *swap) concealText(text string) string {
	for pair := range slices.Chunk(s.inserted, 2) {
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return text
}

// An interimWriter conceals secrets in 1xx responses, which a ReverseProxy
// passes on without showing them to ModifyResponse.
type interimWriter struct {
	http.ResponseWriter
	secrets *swap
}

func (w interimWriter) WriteHeader(status int) {
	if status < http.StatusOK {
		w.secrets.conceal(w.Header())
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w interimWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
