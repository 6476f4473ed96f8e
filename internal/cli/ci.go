package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"

	"github.com/sbx-run/sbx/internal/github"
	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/report"
	"github.com/sbx-run/sbx/sandbox"
)

// standInFiles takes the runner's files from the command, and returns the
// variables that get a private file in their place.
func (s *session) standInFiles() ([]string, error) {
	s.exports = (&flagReader{c: s.c}).split("export")
	for _, name := range s.exports {
		if !github.IsOutputName(name) {
			return nil, hint.Errorf("a name has letters, digits, _ and -, and starts with a letter or _", "--export %q is not the name of an output", name)
		}
	}
	switch {
	case len(s.exports) > 0 && os.Getenv(github.OutputVariable) == "" && s.c.String("report") == "":
		return nil, hint.Errorf("outside GitHub Actions, add --report FILE and read its exports", "--export has nowhere to go: $%s is not set", github.OutputVariable)
	case github.Active():
		return github.FileVariables(), github.Shield(&s.config)
	case len(s.exports) > 0:
		return []string{github.OutputVariable}, github.Shield(&s.config)
	}
	return nil, nil
}

// passOutputs hands the declared outputs to the runner and to exported, and
// says what it drops.
func (s *session) passOutputs(result sandbox.Result, exported map[string]string) error {
	var ignored []string
	for _, variable := range github.FileVariables() {
		if len(result.Collected[variable]) > 0 && variable != github.OutputVariable {
			ignored = append(ignored, "$"+variable)
		}
	}
	values, others, err := github.SelectOutputs(result.Collected[github.OutputVariable], s.exports)
	// A command that failed may have been cut off in mid-line, and keeps its own status.
	if err != nil && len(s.exports) > 0 && result.ExitCode == 0 {
		return err
	} else if err != nil {
		ignored = append(ignored, "$"+github.OutputVariable)
	}
	if len(ignored) > 0 {
		say("ignored what the command wrote to %s", some(ignored))
	}
	if len(others) > 0 {
		say("ignored the outputs %.200s", some(others))
		say("hint: pass one on with --export NAME")
	}
	maps.Copy(exported, values)
	if len(values) == 0 || os.Getenv(github.OutputVariable) == "" {
		return nil
	}
	return github.SetOutputs(values)
}

// openReport returns nil without --report.
func (s *session) openReport() (*os.File, error) {
	name := s.c.String("report")
	if name == "" {
		return nil, nil
	}
	// Appending, since the file may be the command's standard output too.
	file, err := openOutput(&s.config, name, os.O_WRONLY|os.O_TRUNC|os.O_APPEND)
	if err != nil {
		return nil, fmt.Errorf("--report: %w", err)
	}
	return file, nil
}

// publish writes the job summary, and the report to file unless that is nil.
func (s *session) publish(r report.Report, file *os.File) error {
	if github.Active() {
		if err := github.AddSummary(r.Markdown(s.c.Args().Slice())); err != nil {
			say("left this run out of the job summary: %v", err)
		}
	}
	if file == nil {
		return nil
	}
	encoder := json.NewEncoder(inertJSON{file})
	encoder.SetIndent("", "  ")
	if err := errors.Join(encoder.Encode(r), file.Close()); err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	return nil
}
