package state

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// TakeTurn waits until no other run of this user is at the named work, so that
// of many that start at once only the first does it. It only saves effort: if
// there can be no lock, or ctx ends, the caller goes ahead without.
func TakeTurn(ctx context.Context, work string) (done func()) {
	root, err := Root()
	if err != nil {
		return func() {}
	}
	// lock takes a file that failed to open as any other error.
	file, _ := os.OpenFile(filepath.Join(root, work+".lock"), os.O_CREATE|os.O_RDWR, 0o600)
	for errors.Is(lock(file, false), errLive) && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return func() { _ = file.Close() }
}
