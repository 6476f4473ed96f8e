package terminal

import (
	"io"
	"os"
)

// Is reports whether file is a terminal that a sandbox can be joined to. A
// Windows console is not: the command gets pipes.
func Is(*os.File) bool { return false }

func (t *Terminal) makeRaw() (restore func()) { return nil }

func (t *Terminal) readKeys([]byte) (int, error) { return 0, io.EOF }

func suspend() {}
