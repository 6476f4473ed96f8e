package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/report"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/sandbox"
)

func said(speak func()) string {
	var text strings.Builder
	defer func(original inert) { notices = original }(notices)
	notices = inert{&text}
	speak()
	return text.String()
}

func closingLines(result sandbox.Result, denied ...network.Event) string {
	result.Network = &network.Tally{}
	for _, e := range denied {
		e.Verdict = network.Deny
		result.Network.Add(e)
	}
	presets := map[string]string{"registry.test": "@npm"}
	r := report.New(result, func(host string) string { return presets[host] })
	return said(func() { explain(result, r, profiles.Policy{Timeout: time.Minute, Memory: 64 << 20}, true) })
}

func TestClosingLines(t *testing.T) {
	withheld := sandbox.Withheld{Files: []string{".env"}, Variables: []string{"A", "B", "C", "D", "E"}}
	registry := network.Event{Host: "registry.test", Port: 443, Reason: "no rule allows it", AllowWith: "registry.test"}
	put := network.Event{Host: "registry.test", Port: 443, Method: "PUT", Path: "/a", Reason: "no rule allows PUT", AllowWith: "PUT https://registry.test/a"}
	for _, tc := range []struct{ got, want string }{
		{closingLines(sandbox.Result{Withheld: withheld}), ""},
		{closingLines(sandbox.Result{Withheld: withheld, ExitCode: 143}), ""},
		{closingLines(sandbox.Result{Withheld: withheld, ExitCode: 255}),
			"sbx: hint: the sandbox withheld the files .env (show one with --read); the variables A, B, C, D and 1 more (pass one with --env or --secret)\n"},
		{closingLines(sandbox.Result{Withheld: withheld, ExitCode: 124, TimedOut: true}),
			"sbx: timed out after 1m0s, and was killed\nsbx: hint: give it longer with --timeout\n"},
		{closingLines(sandbox.Result{ExitCode: 137, Limit: "memory"}),
			"sbx: the command reached its memory limit of 64MiB\nsbx: hint: raise it with --memory\n"},
		{closingLines(sandbox.Result{}, registry, registry),
			"sbx: denied registry.test:443 (2 times): no rule allows it\nsbx: hint: allow downloads only with --allow @npm\nsbx: hint: allow it with --allow registry.test\n"},
		{closingLines(sandbox.Result{}, put),
			"sbx: denied PUT registry.test:443/a (once): no rule allows PUT\nsbx: hint: allow it with --allow 'PUT https://registry.test/a'\n"},
	} {
		if tc.got != tc.want {
			t.Errorf("got\n%swant\n%s", tc.got, tc.want)
		}
	}
}

func TestDenialsAreListedBriefly(t *testing.T) {
	var denied []network.Event
	for i := range 500 {
		denied = append(denied, network.Event{Host: fmt.Sprintf("h%d.test", i), Reason: "no"})
	}
	if got := closingLines(sandbox.Result{}, denied...); strings.Count(got, "\n") != mostListed+1 || !strings.Contains(got, "and 490 more denials") {
		t.Errorf("got\n%s", got)
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "a\x1b[2J\r\n::add-path::b ##[add-path]c\u202e\xff"
	text := closingLines(sandbox.Result{ExitCode: 126, Problem: name, SetAside: []sandbox.SetAside{{Path: name}}}, network.Event{Host: name}) +
		said(func() { sayError(hint.Errorf(name, "%s", name)) })
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "sbx: ") || strings.ContainsAny(line, "\x1b\r\u202e\ufffd") || strings.Contains(line, "##[") {
			t.Errorf("the line %q is not plain text", line)
		}
	}
	if want := `a\x1b[2J\r\n::add-path::b ##\x5badd-path]c\u202e\xff`; strings.Count(text, want) != 3 {
		t.Errorf("want %s three times in\n%s", want, text)
	}

	var encoded strings.Builder
	var decoded string
	_ = json.NewEncoder(inertJSON{&encoded}).Encode(`\##[add-path]`)
	if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || decoded != `\##[add-path]` || strings.Contains(encoded.String(), "#") {
		t.Errorf("%s decodes to %q, %v", encoded.String(), decoded, err)
	}
}
