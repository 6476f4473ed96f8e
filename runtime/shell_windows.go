package runtime

import (
	"errors"
	"io"
)

func startShell(string, string, io.Writer) (wait func() string, kill func(), err error) {
	return nil, nil, errors.ErrUnsupported
}
