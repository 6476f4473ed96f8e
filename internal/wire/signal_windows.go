package wire

import "os"

// SignalOf names one of this system's signals.
func SignalOf(sig os.Signal) Signal {
	switch sig {
	case os.Interrupt:
		return Interrupt
	case os.Kill:
		return Kill
	}
	return Terminate
}
