package container

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/runtime"
)

// serviceScript serves on the socket $1 until its input closes, which also
// happens when sbx is killed. Podman finishes what it is making before it ends.
const serviceScript = `trap '' HUP PIPE; exec 3<&0
"$0" system service --time=0 "unix://$1" 3<&- & service=$!
(read -r _ <&3; kill $service) >/dev/null 2>&1 &
wait $service; kill $! 2>/dev/null; rm -f "$1"`

// startService runs a Podman service for this process alone. Its socket is in
// the state directory, which no sandbox sees.
func startService(ctx context.Context, podman program) (url string, stop func(), err error) {
	root, err := state.Root()
	if err != nil {
		return "", nil, err
	}
	socket := filepath.Join(root, rand.Text()[:8]+".sock")
	output := &runtime.ProxyOutput{Name: "Podman service that sbx started", Step: func(string, ...any) {}}
	// A file, since a pipe would break when sbx ends, and Podman with it.
	log, err := os.CreateTemp(root, "")
	if err != nil {
		return "", nil, err
	}
	defer log.Close()
	_ = os.Remove(log.Name())
	cmd := podman.prepare(exec.Command("/bin/sh", "-c", serviceScript, podman.Path, socket))
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Setsid: true}
	tether, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", nil, fmt.Errorf("start a Podman service: %w", err)
	}
	ctx, exited := context.WithCancel(ctx)
	go func() {
		defer exited()
		_ = cmd.Wait()
	}()
	url, stop = "unix://"+socket, func() { _ = tether.Close() }
	for listening(ctx, url) != nil {
		select {
		case <-time.After(2 * time.Millisecond):
		case <-ctx.Done():
			stop()
			_, _ = log.Seek(0, 0)
			_, _ = log.WriteTo(output)
			return "", nil, hint.Wrap(output.Failed("did not listen"), "see whether `podman info` works")
		}
	}
	return url, stop, nil
}
