package report

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/russross/blackfriday/v2"
	"pgregory.net/rapid"

	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/sandbox"
)

// everywhere returns a report that has text in each place that takes any, this many times.
func everywhere(text string, times int) Report {
	r := Report{Engine: "native", Digest: "digest", Error: text, Registries: map[string][]string{}}
	for i := range times {
		r.Denials = append(r.Denials, Denial{Host: text, Port: 443, Method: text, Path: text, Count: 1, Reason: text, AllowWith: text})
		r.Destinations = append(r.Destinations, Destination{Host: text, Rule: text})
		r.SetAside = append(r.SetAside, SetAside{text, text, text, text})
		r.Registries[fmt.Sprint(i, text)] = []string{text}
	}
	return r
}

func TestNamesAddNoMarkup(t *testing.T) {
	tag := regexp.MustCompile(`<[^>]*>`)
	tags := func(text string) []string {
		markdown := everywhere(text, 1).Markdown([]string{text})
		// As CommonMark does, and this renderer does not: an HTML block ends at a blank line.
		markdown = regexp.MustCompile(`(?m)^</?details>.*$`).ReplaceAllString(markdown, "")
		return tag.FindAllString(string(blackfriday.Run([]byte(markdown))), -1)
	}
	want := tags("plain")
	if !slices.Contains(want, "<td>") {
		t.Fatalf("no table in %q", want)
	}
	pieces := rapid.SampledFrom([]string{
		"`", "``", "|", `\`, "\n", "\r", "\n\n# ", "<img src=x>", "</details>", "<!--", "[a](https://a.test)", "![a](b)", "https://a.test", "**", "&lt;",
		"\x1b[2J", "\u202e", "\xff", " ", strings.Repeat("é", 120),
	})
	rapid.Check(t, func(t *rapid.T) {
		text := "x" + strings.Join(rapid.SliceOf(pieces).Draw(t, "name"), "")
		if got := tags(text); !slices.Equal(got, want) {
			t.Fatalf("the summary has other markup:\n%s", everywhere(text, 1).Markdown([]string{text}))
		}
	})
}

func TestSummaryIsBounded(t *testing.T) {
	text := strings.Repeat("\x00|", 2000)
	summary := everywhere(text, 500).Markdown([]string{text})
	if len(summary) > 64<<10 || strings.Count(summary, "And 480 more.") != 4 {
		t.Errorf("%d bytes, ending in %q", len(summary), summary[len(summary)-200:])
	}
}

func TestDenialsProposeAChange(t *testing.T) {
	var tally network.Tally
	for _, e := range []network.Event{
		{Host: "registry.test", Port: 443, Reason: "no rule", AllowWith: "registry.test"},
		{Host: "registry.test", Port: 443, Reason: "no PUT", Method: "PUT", Path: "/a", AllowWith: "PUT https://registry.test/a"},
		{Host: "named.test", Port: 443, Reason: "a deny rule", Explicit: true},
	} {
		e.Verdict = network.Deny
		tally.Add(e)
	}
	summary := New(sandbox.Result{Network: &tally}, func(string) string { return "@npm" }).Markdown([]string{"make"})
	for _, want := range []string{
		"### sbx: passed, 3 denied\n",
		"| `registry.test:443` | 1 | `no rule` | `allow = [\"@npm\"]` |",
		"| `PUT registry.test:443/a` | 1 | `no PUT` | `allow = [\"PUT https://registry.test/a\"]` |",
		"| `named.test:443` | 1 | `a deny rule` | no rule can |",
	} {
		if !strings.Contains(summary, want) {
			t.Errorf("no %q in\n%s", want, summary)
		}
	}
}

func TestEmptyReportHasNoNull(t *testing.T) {
	if text, err := json.Marshal(New(sandbox.Result{}, nil)); err != nil || strings.Contains(string(text), "null") {
		t.Errorf("%s, %v", text, err)
	}
}
