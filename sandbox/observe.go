package sandbox

import (
	"io"
	"sync"

	"github.com/sbx-run/sbx/network"
)

// watcher keeps a run's totals, and calls its Observer one event at a time.
type watcher struct {
	observer Observer
	tally    *network.Tally

	mu          sync.Mutex
	outputBytes int64
	finished    bool
}

func (w *watcher) call(observe func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.finished {
		observe()
	}
}

func (w *watcher) record(e network.Event) {
	w.tally.Add(e)
	if w.observer.Network != nil {
		w.call(func() { w.observer.Network(e) })
	}
}

// output returns next itself if nobody observes, so that a file can be passed as it is.
func (w *watcher) output(stream Stream, next io.Writer) io.Writer {
	if w.observer.Output == nil {
		return next
	}
	return &observedOutput{w, stream, next}
}

func (w *watcher) finish(result *Result) {
	w.call(func() {
		w.finished, result.OutputBytes = true, w.outputBytes
		if w.observer.Done != nil {
			w.observer.Done(*result)
		}
	})
}

type observedOutput struct {
	*watcher
	stream Stream
	next   io.Writer
}

func (o *observedOutput) Write(p []byte) (int, error) {
	o.call(func() {
		o.outputBytes += int64(len(p))
		o.observer.Output(o.stream, p)
	})
	if o.next == nil {
		return len(p), nil
	}
	return o.next.Write(p)
}
