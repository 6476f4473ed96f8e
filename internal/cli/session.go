package cli

import (
	"errors"
	"os"
	"os/signal"

	"github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/sandbox"
)

// sessionFlags are for the commands that run something of the user's.
func sessionFlags(more ...cli.Flag) []cli.Flag {
	return append(policyFlags(more...),
		auditFlag(),
		switchFlag(groupCI, "fail-on-deny", "exit with 123 if anything was denied that no --deny names"),
	)
}

func auditFlag() cli.Flag {
	return textFlag(groupCI, "audit", "append one JSON line for each connection or request to `FILE`")
}

// session is what run, exec and learn share: all that surrounds the command.
type session struct {
	c      *cli.Context
	config sandbox.Config
}

func newSession(c *cli.Context) (*session, error) {
	if c.NArg() == 0 {
		return nil, misuse(c, "no command to run")
	}
	config, err := readConfig(c)
	return &session{c, config}, err
}

// run calls execute with a command that lacks only its arguments and outputs,
// says what happened, and returns the status or error to end with.
func (s *session) run(execute func(*sandbox.Sandbox, sandbox.Command) (sandbox.Result, error)) error {
	if s.config.Policy.ProxyCommand != "" && (s.c.IsSet("audit") || s.c.Bool("fail-on-deny")) {
		return hint.Errorf("drop one of them", "--proxy-command cannot be combined with --audit or --fail-on-deny: the gate sees no traffic")
	}
	audit, err := openAudit(&s.config, s.c.String("audit"))
	if err != nil {
		return err
	}
	box, err := open(s.c, s.config)
	if err != nil {
		return errors.Join(err, audit.close())
	}
	cmd := sandbox.Command{Dir: startDir(s.config.Workspace), Stdin: os.Stdin, Signals: catchSignals()}
	if audit != nil {
		cmd.Observer.Network = audit.record
	}
	result, err := execute(box, cmd)
	err = errors.Join(err, box.Close(), audit.close())
	s.explain(result, err == nil)
	switch {
	case err != nil:
		return err
	case !result.TimedOut && s.c.Bool("fail-on-deny") && result.Network.Unexpected() > 0:
		return status(exitDenied)
	}
	return status(result.ExitCode)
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
