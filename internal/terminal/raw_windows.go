package terminal

import (
	"context"
	"io"
	"os"
)

// Is reports whether file is a terminal that a sandbox can be joined to. A
// Windows console is not: the command gets pipes.
func Is(*os.File) bool { return false }

func (t *Terminal) makeRaw() (restore func()) { return nil }

func (t *Terminal) readKeys([]byte) (int, error) { return 0, io.EOF }

func suspend() {}

// Modes is empty, since sbx does not change a console's.
type Modes struct{}

// Repair has nothing to restore.
func Repair(context.Context, Modes) error { return nil }
