package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/internal/hint"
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
	name := c.String("output")
	if name == "" {
		return misuse(c, "sbx learn needs -o FILE")
	}
	s, err := newSession(c)
	if err != nil {
		return err
	}
	file, err := openOutput(&s.config, name, os.O_RDWR)
	if err != nil {
		return err
	}
	defer file.Close()
	existing, err := io.ReadAll(file)
	if err == nil {
		// A profile that cannot be extended is refused before the command runs.
		_, err = profiles.Extend(existing, nil)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	given := s.config.Policy.Allow
	s.config.Policy.Allow = append(slices.Clip(given), everyPublicHost)

	return s.run(func(box *sandbox.Sandbox, cmd sandbox.Command) (sandbox.Result, error) {
		result, err := s.stream(box, cmd)
		if err != nil {
			return result, err
		}
		used, leftOut := result.Network.Destinations()
		if leftOut > 0 {
			return result, hint.Errorf("cover them with a wildcard in --allow", "the command used more than %d destinations, so %s is unchanged", len(used), name)
		}
		rules := slices.DeleteFunc(slices.Clone(given), func(rule string) bool { return rule == everyPublicHost })
		for _, destination := range used {
			if destination.Rule == everyPublicHost && destination.Error == "" {
				rules = append(rules, destination.HostRule())
			}
		}
		text, err := profiles.Extend(existing, rules)
		if err == nil {
			_, err = file.WriteAt(text, 0)
			err = errors.Join(err, file.Truncate(int64(len(text))))
		}
		if err == nil {
			say("wrote %s; review it, then use --profile %[1]s", name)
		}
		return result, err
	})
}
