package cli

import (
	"errors"
	"os"
	"os/signal"

	"github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/internal/github"
	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/report"
	"github.com/sbx-run/sbx/sandbox"
)

// sessionFlags are for the commands that run something of the user's.
func sessionFlags(more ...cli.Flag) []cli.Flag {
	return append(policyFlags(more...),
		auditFlag(),
		textFlag(groupCI, "report", "write the run's status, destinations, denials and files set aside to `FILE`, as JSON"),
		switchFlag(groupCI, "fail-on-deny", "exit with 123 if anything was denied that no --deny names"),
		listFlag(groupCI, "export", "pass on the output `NAME`, which the command writes to its private $GITHUB_OUTPUT"),
	)
}

func auditFlag() cli.Flag {
	return textFlag(groupCI, "audit", "append one JSON line for each connection or request to `FILE`")
}

// session is what run, exec and learn share: all that surrounds the command.
type session struct {
	c      *cli.Context
	config sandbox.Config
	log    github.Log

	exports []string
}

// executor runs a command that lacks only its arguments and outputs.
type executor func(*session, *sandbox.Sandbox, sandbox.Command) (sandbox.Result, error)

// runSession runs the user's command, says what happened, and returns the
// status or error to end with. prepare, unless nil, may change the configuration.
func runSession(c *cli.Context, prepare func(*sandbox.Config) error, execute executor) error {
	if c.NArg() == 0 {
		return misuse(c, "no command to run")
	}
	s := &session{c: c}
	var err error
	if github.Active() {
		// First, since even an error may quote the workspace.
		if s.log, err = github.StopCommands(); err != nil {
			return err
		}
	}
	s.config, err = readConfig(c)
	// A refused run has a report too, or the last run's would pass for its own.
	reportFile, reportErr := s.openReport()
	if err = errors.Join(err, reportErr); err == nil && prepare != nil {
		err = prepare(&s.config)
	}
	var result sandbox.Result
	if err == nil {
		result, err = s.run(execute)
	}
	r := report.New(result, s.presetFinder())
	explain(result, r, s.config.Policy, err == nil)
	if err == nil {
		err = s.passOutputs(result, r.Exports)
	}
	switch {
	case err != nil:
		r.Status, r.Error = exitRefused, err.Error()
	case !result.TimedOut && c.Bool("fail-on-deny") && result.Network.Unexpected() > 0:
		r.Status = exitDenied
	}
	if err := errors.Join(err, s.publish(r, reportFile)); err != nil {
		return err
	}
	return status(r.Status)
}

func (s *session) run(execute executor) (result sandbox.Result, err error) {
	if s.config.Policy.ProxyCommand != "" && (s.c.IsSet("audit") || s.c.Bool("fail-on-deny")) {
		return result, hint.Errorf("drop one of them", "--proxy-command cannot be combined with --audit or --fail-on-deny: the gate sees no traffic")
	}
	// This takes a thread switch for each signal, so it overlaps with the rest.
	caught := make(chan (<-chan os.Signal), 1)
	go func() { caught <- catchSignals() }()
	cmd := sandbox.Command{Dir: startDir(s.config.Workspace), Stdin: os.Stdin}
	if cmd.Collect, err = s.standInFiles(); err != nil {
		return result, err
	}
	audit, err := openAudit(&s.config, s.c.String("audit"))
	if err != nil {
		return result, err
	}
	box, err := open(s.c, s.config)
	if err != nil {
		return result, errors.Join(err, audit.close())
	}
	if audit != nil {
		cmd.Observer.Network = audit.record
	}
	cmd.Signals = <-caught
	result, err = execute(s, box, cmd)
	return result, errors.Join(err, box.Close(), audit.close())
}

// catchSignals keeps signals from ending sbx, which has to outlive the command.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, sig := range forwardedSignals() {
		// Under nohup the command must outlive a hang-up too.
		if sig == os.Interrupt || !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	return signals
}
