package container

import (
	"context"
	"time"

	"github.com/sbx-run/sbx/internal/hint"
)

// pingPause is how often a daemon must show that it is alive while sbx waits for it.
const pingPause = 5 * time.Second

// watch returns a context that ends if the daemon stops answering. A deadline
// would not do: a pull, or a first container from a large image, may take any time.
func (c connection) watch(ctx context.Context) (watched context.Context, done func()) {
	ctx, fail := context.WithCancelCause(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pingPause):
			}
			if c.silent(ctx) {
				fail(c.at.silence())
			}
		}
	}()
	return ctx, func() { fail(nil) }
}

// silent is false for a daemon that has gone, since requests to that fail by themselves.
func (c connection) silent(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, connectWait)
	defer cancel()
	_, _ = c.api.Ping(ctx)
	return ctx.Err() != nil
}

func (at endpoint) silence() error {
	return hint.Errorf("restart it, then run `sbx clean`", "%s at %s has not answered for %s", at.Engine, at.URL, connectWait)
}
