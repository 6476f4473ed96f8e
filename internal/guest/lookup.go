package guest

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/sbx-run/sbx/internal/wire"
)

// execError says why the command could not be executed, with a shell's status for that.
type execError struct {
	name, cause string
	code        int
}

func (e *execError) Error() string { return e.name + ": " + e.cause }

func cannotExecute(name string, err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &execError{name, "command not found in the sandbox", 127}
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &execError{name, err.Error(), 126}
}

// LookUp finds the command as a shell would, in its own directory and PATH.
func LookUp(start *wire.Start) (*exec.Cmd, error) {
	if err := os.Chdir(start.Dir); err != nil {
		return nil, err
	}
	for _, variable := range start.Env {
		if name, value, _ := strings.Cut(variable, "="); strings.EqualFold(name, "PATH") {
			if err := os.Setenv(name, value); err != nil {
				return nil, err
			}
		}
	}
	cmd := exec.Command(start.Argv[0], start.Argv[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil
	}
	if cmd.Err != nil {
		return nil, cannotExecute(start.Argv[0], cmd.Err)
	}
	cmd.Env = start.Env
	return cmd, nil
}
