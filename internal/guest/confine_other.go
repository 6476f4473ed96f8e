//go:build !linux

package guest

import "github.com/sbx-run/sbx/internal/wire"

// Outside Linux the engine has built the whole boundary, around the guest too.

func harden() error { return nil }

func checkBoundary(*wire.Start) (watch func(stop func(error)), err error) {
	return func(func(error)) {}, nil
}

func confined(_ *wire.Start, do func() error) error { return do() }

func limitReached(*wire.Start) string { return "" }
