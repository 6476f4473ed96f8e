package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/terminal"
	"github.com/sbx-run/sbx/network"
)

// With these bounds a summary is under 64 KiB, whatever the command did.
const (
	mostRows      = 20
	mostCellBytes = 250
)

// Markdown returns a summary of the run of a command, with what needs a
// reviewer's attention first.
func (r Report) Markdown(command []string) string {
	var page strings.Builder
	fmt.Fprintf(&page, "### sbx: %s\n\n%s", r.verdict(), code(strings.Join(command, " ")))
	if r.Engine != "" {
		fmt.Fprintf(&page, " on %s, for %s, under policy %s", code(r.Engine), time.Duration(r.DurationMS)*time.Millisecond, code(r.Digest))
	}
	page.WriteString("\n\n")
	if r.Error != "" {
		fmt.Fprintf(&page, "Error: %s\n\n", code(r.Error))
	}
	page.WriteString(table(r.Denials, r.DenialsLeftOut, "Denied | Times | Why | To allow it, add to the profile", func(d Denial) []string {
		change := "no rule can"
		if rule := cmp.Or(d.Preset, d.AllowWith); rule != "" {
			change = code(fmt.Sprintf("allow = [%q]", rule))
		}
		return []string{code(d.Target()), fmt.Sprint(d.Count), code(d.Reason), change}
	}))
	page.WriteString(table(r.SetAside, 0, "Set aside | Why | Now at | To allow it", func(file SetAside) []string {
		return []string{code(file.Path), code(file.Reason), code(file.MovedTo), code(file.AllowWith)}
	}))
	allowed := table(r.Destinations, r.DestinationsLeftOut, "Allowed | Times | By", func(d Destination) []string {
		return []string{code(network.Event{Host: d.Host, Port: d.Port}.Target()), fmt.Sprint(d.Count), code(cmp.Or(d.Source, d.Rule))}
	}) + table(slices.Sorted(maps.Keys(r.Registries)), 0, "Preset | Registry", func(preset string) []string {
		return []string{code("@" + preset), code(strings.Join(r.Registries[preset], " "))}
	})
	if allowed != "" {
		fmt.Fprintf(&page, "<details><summary>Destinations allowed: %d</summary>\n\n%s</details>\n\n", len(r.Destinations), allowed)
	}
	return page.String()
}

func (r Report) verdict() string {
	verdict := fmt.Sprint("failed with status ", r.Status)
	if r.Status == 0 {
		verdict = "passed"
	} else if r.TimedOut {
		verdict = "timed out"
	}
	denied := r.DenialsLeftOut
	for _, denial := range r.Denials {
		denied += denial.Count
	}
	if denied > 0 {
		verdict += fmt.Sprintf(", %d denied", denied)
	}
	if len(r.SetAside) > 0 {
		verdict += fmt.Sprintf(", %d set aside", len(r.SetAside))
	}
	return verdict
}

func table[T any](items []T, leftOut int, heading string, cells func(T) []string) string {
	if len(items) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "| %s |\n|%s\n", heading, strings.Repeat("---|", strings.Count(heading, "|")+1))
	shown := items[:min(len(items), mostRows)]
	for _, item := range shown {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells(item), " | "))
	}
	if more := leftOut + len(items) - len(shown); more > 0 {
		fmt.Fprintf(&text, "\nAnd %d more.\n", more)
	}
	return text.String() + "\n"
}

// code shows text in a code span, where links, mentions and markup mean nothing.
// What could end the span or its table cell is spelled out. So is the start of
// a tag, for renderers that look for HTML first.
func code(text string) string {
	if text == "" {
		return ""
	}
	text = strings.NewReplacer("`", `\x60`, "|", `\x7c`, "<", `\x3c`).Replace(terminal.Escape(text))
	if len(text) > mostCellBytes {
		text = strings.ToValidUTF8(text[:mostCellBytes], "") + "..."
	}
	return "`" + text + "`"
}
