package network

import (
	"errors"
	"strconv"
	"time"
)

// The values of [Event.Verdict].
const (
	Allow = "allow"
	Deny  = "deny"
)

// The values of [Event.Protocol], besides "http" and "https" for single requests.
const (
	protocolConnect = "connect"
	protocolSOCKS   = "socks5"
	protocolDirect  = "direct"
	protocolDNS     = "dns"
)

// An Event is one line of the audit log: a connection, a request or a refused
// lookup. Text that comes from the sandbox is printable ASCII of bounded length.
type Event struct {
	Time     time.Time `json:"time"` // when it began
	Verdict  string    `json:"verdict"`
	Host     string    `json:"host"`
	Port     uint16    `json:"port"` // 0 for a lookup
	Protocol string    `json:"protocol"`

	Rule   string `json:"rule,omitempty"`
	Source string `json:"source,omitempty"` // of the rule, such as "@npm"
	Reason string `json:"reason,omitempty"`
	// Explicit is set if a deny rule matched.
	Explicit bool `json:"explicit,omitempty"`
	// AllowWith is the narrowest rule that would have allowed it.
	AllowWith string `json:"allow_with,omitempty"`
	// Error says why an allowed destination was not reached.
	Error string `json:"error,omitempty"`

	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"` // without the query
	Status int    `json:"status,omitempty"`

	BytesSent     int64 `json:"bytes_sent"`
	BytesReceived int64 `json:"bytes_received"`
}

func newEvent(protocol string, d destination, v decision) Event {
	e := Event{Time: time.Now().UTC(), Protocol: protocol, Host: d.host, Port: d.port}
	e.decide(v)
	return e
}

// malformedEvent is the denial of a target that names no destination.
func malformedEvent(protocol, target string, err error) Event {
	return newEvent(protocol, destination{host: clip(target)}, denied(clip("bad destination: "+err.Error()), ""))
}

func (e *Event) decide(v decision) {
	e.Verdict = Deny
	if v.Allowed {
		e.Verdict = Allow
	}
	e.Rule, e.Source = v.Rule.String(), v.Rule.source
	e.Reason, e.Explicit, e.AllowWith = v.Reason, v.Explicit, v.AllowWith
}

// fail notes what went wrong on the way to the origin.
func (e *Event) fail(err error) {
	if r, ok := errors.AsType[*refusal](err); ok {
		e.decide(r.decision)
	} else {
		e.Error = clip(err.Error())
	}
}

// Target returns host:port, or the host alone for a lookup.
func (e Event) Target() string {
	if e.Port == 0 {
		return e.Host
	}
	return destination{host: e.Host, port: e.Port}.String()
}

// explain is what a client is told when it does not get through.
func (e Event) explain() string {
	if e.Verdict == Allow {
		return "sbx: cannot reach " + e.Target() + ": " + e.Error + "\n"
	}
	text := "sbx: denied " + e.Target() + ": " + e.Reason + "\n"
	if e.AllowWith != "" {
		text += "sbx: hint: allow it with " + AllowFlag(e.AllowWith) + "\n"
	}
	return text
}

// AllowFlag returns the flag that adds a rule, quoted for a shell.
func AllowFlag(rule string) string {
	for _, c := range rule {
		if !isUnreserved(c) && c != ':' && c != '@' {
			return "--allow '" + rule + "'" // the canonical spelling has no quote in it
		}
	}
	return "--allow " + rule
}

const maxEventText = 512

// clip makes text from the sandbox or an origin fit for an event.
func clip(s string) string {
	if len(s) > maxEventText {
		s = s[:maxEventText] + "..."
	}
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' {
			quoted := strconv.QuoteToASCII(s)
			return quoted[1 : len(quoted)-1]
		}
	}
	return s
}
