// Package report describes a finished run: as JSON for programs, and as
// Markdown for a reviewer.
package report

import (
	"maps"
	"net/http"

	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/sandbox"
)

// Report is what --report writes. Lists and maps are never null.
type Report struct {
	// Status is sbx's exit status, and Error why it refused or failed.
	Status     int    `json:"status"`
	Error      string `json:"error,omitempty"`
	TimedOut   bool   `json:"timed_out"`
	DurationMS int64  `json:"duration_ms"`
	Engine     string `json:"engine"`
	Digest     string `json:"digest"`

	Registries          map[string][]string `json:"registries"`
	Destinations        []Destination       `json:"destinations"`
	DestinationsLeftOut int                 `json:"destinations_left_out"`
	Denials             []Denial            `json:"denials"`
	DenialsLeftOut      int                 `json:"denials_left_out"`
	SetAside            []SetAside          `json:"set_aside"`
	Exports             map[string]string   `json:"exports"`
}

// Destination is a host and port that a rule allowed.
type Destination struct {
	Host   string `json:"host"`
	Port   uint16 `json:"port"`
	Count  int    `json:"count"`
	Rule   string `json:"rule"`
	Source string `json:"source,omitempty"`
}

// Denial is the first of the attempts on one destination that failed for one reason.
type Denial struct {
	Host   string `json:"host"`
	Port   uint16 `json:"port"`
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	Count  int    `json:"count"`
	Reason string `json:"reason"`
	// AllowWith is the narrowest rule that would allow it, and Preset one that
	// would allow downloads from its host.
	AllowWith string `json:"allow_with,omitempty"`
	Preset    string `json:"preset,omitempty"`
}

// Target is what the command asked for.
func (d Denial) Target() string {
	target := network.Event{Host: d.Host, Port: d.Port}.Target()
	if d.Method != "" {
		return d.Method + " " + target + d.Path
	}
	return target
}

// SetAside is a [sandbox.SetAside].
type SetAside struct {
	Path      string `json:"path"`
	MovedTo   string `json:"moved_to"`
	Reason    string `json:"reason"`
	AllowWith string `json:"allow_with,omitempty"`
}

// New describes a result, which may be the zero one of a refused run.
// presetFor names the preset for a denied host, or gives "".
func New(result sandbox.Result, presetFor func(host string) string) Report {
	r := Report{
		Status: result.ExitCode, TimedOut: result.TimedOut, DurationMS: result.Duration.Milliseconds(),
		Engine: result.Engine, Digest: result.Digest,
		Registries: map[string][]string{}, Destinations: []Destination{}, Denials: []Denial{}, SetAside: []SetAside{},
		Exports: map[string]string{},
	}
	maps.Copy(r.Registries, result.Registries)
	for _, file := range result.SetAside {
		r.SetAside = append(r.SetAside, SetAside{file.Path, file.MovedTo, file.Why, file.Flag})
	}
	if result.Network == nil {
		return r
	}
	var counts []network.Count
	counts, r.DestinationsLeftOut = result.Network.Destinations()
	for _, c := range counts {
		r.Destinations = append(r.Destinations, Destination{c.Host, c.Port, c.Times, c.Rule, c.Source})
	}
	counts, r.DenialsLeftOut = result.Network.Denials()
	for _, c := range counts {
		denial := Denial{Host: c.Host, Port: c.Port, Method: c.Method, Path: c.Path, Count: c.Times, Reason: c.Reason, AllowWith: c.AllowWith}
		// Presets only download.
		if c.AllowWith != "" && (c.Method == "" || c.Method == http.MethodGet) {
			denial.Preset = presetFor(c.Host)
		}
		r.Denials = append(r.Denials, denial)
	}
	return r
}
