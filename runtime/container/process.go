package container

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/wire"
)

// exitWait is how long a container's first process has to exit once its input is closed.
const exitWait = 10 * time.Second

// process is a running container whose first process speaks the wire protocol.
// It exits when the connection is closed, or sbx dies.
type process struct {
	*wire.Conn
	name string
	// exited is closed when its output has ended.
	exited chan struct{}
}

// attachStream is a container's standard input and output.
type attachStream struct {
	io.ReadCloser
	attached types.HijackedResponse
}

func (s attachStream) Write(p []byte) (int, error) { return s.attached.Conn.Write(p) }

// Close leaves the reading side open, to learn when the container exits.
func (s attachStream) Close() error {
	return errors.Join(s.ReadCloser.Close(), s.attached.CloseWrite(), s.attached.Conn.SetDeadline(time.Now().Add(exitWait)))
}

// launch creates a container and starts it. Its standard error goes to diagnostics.
func (d *daemon) launch(ctx context.Context, owner *state.Run, s spec, diagnostics io.Writer) (*process, error) {
	ctx, done := d.watch(ctx)
	defer done()
	if err := d.createOwned(ctx, owner, s); err != nil {
		return nil, explain(ctx, "create the container", explainStart(err))
	}
	attached, err := d.attach(ctx, s.name)
	if err != nil {
		// Podman sets the container up for an attach, but gives its reasons only for a start.
		err = cmp.Or(d.api.ContainerStart(ctx, s.name, container.StartOptions{}), err)
		return nil, explain(ctx, "start the container", explainStart(err))
	}
	output, demultiplexed := io.Pipe()
	p := &process{Conn: wire.Host(attachStream{output, attached}), name: s.name, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		defer attached.Close()
		_, err := stdcopy.StdCopy(demultiplexed, diagnostics, attached.Reader)
		_ = demultiplexed.CloseWithError(err)
		_, _ = io.Copy(io.Discard, attached.Reader)
	}()
	if err := d.api.ContainerStart(ctx, s.name, container.StartOptions{}); err != nil {
		attached.Close()
		return nil, explain(ctx, "start the container", explainStart(err))
	}
	return p, nil
}

// attach returns when ctx ends, which the client's own call does not once it has connected.
func (d *daemon) attach(ctx context.Context, name string) (types.HijackedResponse, error) {
	var attached types.HijackedResponse
	answered := make(chan error)
	go func() {
		var err error
		attached, err = d.api.ContainerAttach(ctx, name, container.AttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
		select {
		case answered <- err:
		case <-ctx.Done():
			if err == nil {
				attached.Close()
			}
		}
	}()
	select {
	case err := <-answered:
		return attached, err
	case <-ctx.Done():
		return types.HijackedResponse{}, context.Cause(ctx)
	}
}

func (d *daemon) createOwned(ctx context.Context, owner *state.Run, s spec) error {
	s.labels = labelsOf(owner)
	for _, name := range s.volumes {
		// The container's creation makes it.
		if err := d.create(ctx, owner, volumeKind, name, func() error { return nil }); err != nil {
			return err
		}
	}
	return d.create(ctx, owner, containerKind, s.name, func() error {
		err := d.createContainer(ctx, d.facts, s)
		// Asking for an image first would cost every run a request. Podman may
		// fail one of two users' loads at once.
		for tries := 0; err != nil && s.image.own != nil && tries < 3 && ctx.Err() == nil && !d.has(ctx, containerKind, s.name); tries++ {
			if err = d.load(ctx, s.image); err == nil {
				err = d.createContainer(ctx, d.facts, s)
			}
		}
		return err
	})
}

// load gives the daemon one of sbx's own images, unless it has that.
func (d *daemon) load(ctx context.Context, i image) error {
	defer state.TakeTurn(ctx, "images")()
	if d.has(ctx, imageKind, i.id) {
		return nil
	}
	archive, err := i.own.Archive()
	if err != nil {
		return err
	}
	loaded, err := d.api.ImageLoad(ctx, bytes.NewReader(archive))
	if err != nil {
		return err
	}
	defer loaded.Body.Close()
	return follow(loaded.Body, func(progress) {})
}

// explainStart adds a next step to the failures that have a usual cause.
func explainStart(err error) error {
	says := func(texts ...string) bool {
		for _, text := range texts {
			if strings.Contains(strings.ToLower(err.Error()), text) {
				return true
			}
		}
		return false
	}
	switch {
	case hint.Of(err) != "":
	case says("bind source path does not exist", "statfs ", "mounts denied", "invalid mount config"):
		return hint.Errorf("share that folder with the daemon's machine; for a path in sbx's state directory, set SBX_STATE_DIR to a folder that is shared",
			"the daemon cannot see a path that the sandbox needs: %w", err)
	case says("etc/hostname") && says("read-only file system", "no such file"):
		// Both daemons always mount their own there, and cannot make a place for it in the host's /etc.
		return hint.Errorf("make an empty one with `sudo touch /etc/hostname`, or name an image with --image",
			"--image host needs an /etc/hostname on this machine: %w", err)
	case says("unknown runtime", "invalid runtime name"):
		return hint.Errorf("name a runtime that the daemon is configured with", "--runtime: %w", err)
	case says("/.sbx/") && says("permission denied"):
		return hint.Errorf("set SBX_STATE_DIR to a folder that is not mounted noexec", "the container cannot execute sbx: %w", err)
	}
	return err
}

// alive reports whether the connection still stands.
func (p *process) alive() bool {
	select {
	case <-p.Done():
		return false
	default:
		return true
	}
}

// awaitExit closes the connection first.
func (p *process) awaitExit(ctx context.Context) error {
	_ = p.Close()
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
