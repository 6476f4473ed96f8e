package guest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
)

// recheckEvery covers what inotify misses: network and VM file systems, and
// directories that cannot be listed.
const recheckEvery = 200 * time.Millisecond

// watcher notices a mask coming off. When the host renames or replaces a file,
// the kernel moves or drops the mounts on it in every other namespace.
type watcher struct {
	events  *os.File
	guarded map[string][]guardedMount // by base name
}

type guardedMount struct {
	wire.Mount
	expected identity
}

func newWatcher(mounts []wire.Mount) (*watcher, error) {
	w := &watcher{guarded: map[string][]guardedMount{}}
	fd := -1
	for _, mount := range mounts {
		if mount.Guard == wire.Unguarded {
			continue
		}
		var err error
		if fd < 0 {
			fd, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
			w.events = os.NewFile(uintptr(fd), "inotify")
		}
		if err == nil {
			_, err = unix.InotifyAddWatch(fd, filepath.Dir(mount.Path), unix.IN_MOVE|unix.IN_CREATE|unix.IN_DELETE)
		}
		if err != nil && !errors.Is(err, unix.EACCES) {
			return nil, hint.Errorf("raise the sysctls fs.inotify.max_user_instances and fs.inotify.max_user_watches", "watch %s: %w", mount.Path, err)
		}
	}
	return w, nil
}

func (w *watcher) expect(mount wire.Mount, found identity) {
	if name := filepath.Base(mount.Path); mount.Guard != wire.Unguarded {
		w.guarded[name] = append(w.guarded[name], guardedMount{mount, found})
	}
}

func (w *watcher) watch(stop func(error)) {
	if w.events == nil {
		return
	}
	buf := make([]byte, 16<<10)
	_ = w.events.SetReadDeadline(time.Now().Add(recheckEvery))
	for {
		var breach error
		if n, err := w.events.Read(buf); err == nil {
			breach = w.checkEvents(buf[:n])
		} else {
			_ = w.events.SetReadDeadline(time.Now().Add(recheckEvery))
			breach = w.checkAll()
		}
		if breach != nil {
			stop(breach)
			return
		}
	}
}

func (w *watcher) checkEvents(events []byte) error {
	for len(events) > 0 {
		mask, size := binary.NativeEndian.Uint32(events[4:]), binary.NativeEndian.Uint32(events[12:])
		name := bytes.TrimRight(events[unix.SizeofInotifyEvent:][:size], "\x00")
		events = events[unix.SizeofInotifyEvent+size:]
		if mask&unix.IN_Q_OVERFLOW != 0 {
			return w.checkAll()
		}
		if err := check(w.guarded[string(name)]); err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) checkAll() error {
	for _, mounts := range w.guarded {
		if err := check(mounts); err != nil {
			return err
		}
	}
	return nil
}

func check(mounts []guardedMount) error {
	for _, mount := range mounts {
		found, err := identityOf(mount.Path)
		if found == mount.expected || errors.Is(err, unix.ENOENT) && mount.Guard == wire.GuardContents {
			continue
		}
		return hint.Errorf("run the command again, and leave that file alone while it runs",
			"%s was replaced or moved during the run, which lifts its protection, so the command was stopped", mount.Path)
	}
	return nil
}
