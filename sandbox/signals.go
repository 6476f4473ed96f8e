package sandbox

import (
	"context"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/sbx-run/sbx/internal/wire"
)

// interrupted ends a run whose command has not started, such as one that is
// still pulling its image.
type interrupted struct{ signal os.Signal }

func (i *interrupted) Error() string { return "interrupted: " + i.signal.String() }

func (i *interrupted) exitCode() int {
	number, _ := i.signal.(syscall.Signal)
	return 128 + int(number)
}

// signalRelay forwards the caller's signals once there is a command to take them.
type signalRelay struct {
	forwarded chan os.Signal
	started   atomic.Bool
}

func (r *signalRelay) commandStarted() { r.started.Store(true) }

func relaySignals(ctx context.Context, signals <-chan os.Signal) (context.Context, *signalRelay, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	r := &signalRelay{forwarded: make(chan os.Signal, 16)}
	go func() {
		for {
			select {
			case sig, open := <-signals:
				if !open {
					return
				} else if !r.started.Load() && wire.SignalOf(sig).Ends() {
					cancel(&interrupted{sig})
					return
				}
				select {
				case r.forwarded <- sig:
				default:
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, r, func() { cancel(nil) }
}
