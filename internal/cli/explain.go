package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/docker/go-units"

	"github.com/sbx-run/sbx/internal/report"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/sandbox"
)

// mostListed keeps the closing lists short, whatever the command did.
const mostListed = 10

// presetFinder names the preset for a denied host, unless the policy has it
// already. It asks no tool until there is a denial.
func (s *session) presetFinder() func(host string) string {
	find := sync.OnceValue(func() func(string) string { return sandbox.PresetFor(s.c.Context, s.config, s.c.Args().Slice()) })
	return func(host string) string {
		if preset := find()(host); !slices.Contains(s.config.Policy.Allow, preset) {
			return preset
		}
		return ""
	}
}

// explain says what the boundary did to a run. A clean run gets no word.
func explain(result sandbox.Result, r report.Report, policy profiles.Policy, ran bool) {
	listDenials(r)
	for _, file := range result.SetAside {
		say("%s", file)
	}
	switch {
	case !ran:
	case result.TimedOut:
		say("timed out after %s, and was killed", cmp.Or(policy.Timeout, sandbox.DefaultExecTimeout))
		say("hint: give it longer with --timeout")
	case result.Problem != "":
		say("error: %s", result.Problem)
		if result.ExitCode == 127 {
			say("hint: a program outside the system's directories and PATH needs --read, and one in an image needs --setup")
		}
	case result.ExitCode == 0:
	case result.Limit == "memory":
		say("the command reached its memory limit of %s", units.BytesSize(float64(policy.Memory)))
		say("hint: raise it with --memory")
	case result.Limit == "pids":
		say("the command reached its pids limit of %d processes and threads", policy.PIDs)
		say("hint: raise it with --pids")
	case result.Hint != "":
		say("hint: %s", result.Hint)
	case result.ExitCode <= 128, result.ExitCode > 128+64: // not a signal: git fails with 128, ssh with 255
		if withheld := describeWithheld(result.Withheld); withheld != "" {
			say("hint: the sandbox withheld %s", withheld)
		}
	}
}

func listDenials(r report.Report) {
	leftOut := r.DenialsLeftOut
	var flags, presets []string
	for i, denial := range r.Denials {
		if i >= mostListed {
			leftOut += denial.Count
			continue
		}
		say("denied %s (%s): %s", denial.Target(), times(denial.Count), denial.Reason)
		if denial.AllowWith != "" {
			flags = append(flags, network.AllowFlag(denial.AllowWith))
		}
		if denial.Preset != "" {
			presets = append(presets, network.AllowFlag(denial.Preset))
		}
	}
	if leftOut > 0 {
		say("and %d more denials; --audit FILE records them all", leftOut)
	}
	if len(presets) > 0 {
		say("hint: allow downloads only with %s", distinct(presets))
	}
	if len(flags) > 0 {
		say("hint: allow it with %s", distinct(flags))
	}
	// A lookup does not tell the port, and sbx never hears of a direct connection to another.
	if slices.ContainsFunc(r.Denials, func(d report.Denial) bool { return d.Port == 0 && d.AllowWith != "" }) {
		say("hint: a name alone allows port 443; for another, add it, as in NAME:22")
	}
}

func distinct(flags []string) string {
	slices.Sort(flags)
	return strings.Join(slices.Compact(flags), " ")
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprint(n, " times")
}

func describeWithheld(w sandbox.Withheld) string {
	var parts []string
	if len(w.Files) > 0 {
		parts = append(parts, "the files "+some(w.Files)+" (show one with --read)")
	}
	if len(w.Variables) > 0 {
		parts = append(parts, "the variables "+some(w.Variables)+" (pass one with --env or --secret)")
	}
	if w.Repository != "" {
		parts = append(parts, "the repository at "+w.Repository+" (make it the --workspace)")
	}
	if w.Executable != "" {
		parts = append(parts, "write access to "+w.Executable+" (to rebuild sbx, run a copy from outside the workspace)")
	}
	if w.RootPower {
		parts = append(parts, "root's power over the workspace, which another user owns (run sbx as that user, or chown it)")
	}
	return strings.Join(parts, "; ")
}
