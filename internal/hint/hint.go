// Package hint attaches a next step to an error, for the "sbx: hint:" line.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	next string
}

func (h hinted) Unwrap() error { return h.error }

// Errorf is fmt.Errorf with a next step.
func Errorf(next, format string, args ...any) error {
	return Wrap(fmt.Errorf(format, args...), next)
}

// Wrap attaches a next step to err. It returns nil for a nil err.
func Wrap(err error, next string) error {
	if err == nil {
		return nil
	}
	return hinted{err, next}
}

// Of returns the outermost next step in err's chain, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.next
}
