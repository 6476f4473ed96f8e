package cli

import (
	"os"
	"syscall"
)

func forwardedSignals() []os.Signal { return []os.Signal{os.Interrupt, syscall.SIGTERM} }
