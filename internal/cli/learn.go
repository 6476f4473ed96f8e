package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/sandbox"
)

const everyPublicHost = "*:*"

func learnCommand() *cli.Command {
	return &cli.Command{
		Name:        "learn",
		Usage:       "run trusted code with every public host allowed, and write the ones that it used to a profile",
		UsageText:   "sbx learn [flags] -o FILE -- CMD [ARG...]",
		Description: example("sbx learn -o build.toml -- make test"),
		Flags:       sessionFlags(&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "the profile `FILE` to write or extend", Category: groupGeneral}),
		Action:      learn,
	}
}

func learn(c *cli.Context) error {
	l := &learner{name: c.String("output")}
	if l.name == "" {
		return misuse(c, "sbx learn needs -o FILE")
	}
	defer func() { _ = l.file.Close() }()
	return runSession(c, l.prepare, l.run)
}

// learner extends one profile with what one command used.
type learner struct {
	name     string
	file     *os.File
	existing []byte
	given    []string // the rules that the user allowed
}

func (l *learner) prepare(config *sandbox.Config) (err error) {
	if l.file, err = openOutput(config, l.name, os.O_RDWR); err != nil {
		return err
	}
	if l.existing, err = io.ReadAll(l.file); err == nil {
		// A profile that cannot be extended is refused before the command runs.
		_, err = profiles.Extend(l.existing, nil)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", l.name, err)
	}
	l.given = config.Policy.Allow
	config.Policy.Allow = append(slices.Clip(l.given), everyPublicHost)
	return nil
}

func (l *learner) run(s *session, box *sandbox.Sandbox, cmd sandbox.Command) (sandbox.Result, error) {
	// The run's own tally keeps only the first event for a destination, which may
	// have failed, or have passed under another rule.
	var needed network.Tally
	audit := cmd.Observer.Network
	cmd.Observer.Network = func(e network.Event) {
		if e.Rule == everyPublicHost && e.Error == "" {
			needed.Add(e)
		}
		if audit != nil {
			audit(e)
		}
	}
	result, err := s.stream(box, cmd)
	if err != nil {
		return result, err
	}
	used, leftOut := needed.Destinations()
	if leftOut > 0 {
		return result, hint.Errorf("cover them with a wildcard in --allow", "the command used more than %d destinations, so %s is unchanged", len(used), l.name)
	}
	rules := slices.DeleteFunc(slices.Clone(l.given), func(rule string) bool { return rule == everyPublicHost })
	for _, destination := range used {
		rules = append(rules, destination.HostRule())
	}
	text, err := profiles.Extend(l.existing, rules)
	if err == nil {
		_, err = l.file.WriteAt(text, 0)
		err = errors.Join(err, l.file.Truncate(int64(len(text))))
	}
	if err == nil {
		say("wrote %s; review it, then use --profile %[1]s", l.name)
	}
	return result, err
}
