package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/docker/docker/client"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/proxyimage"
	"github.com/sbx-run/sbx/runtime"
)

const (
	// connectWait is how long a daemon has for its first answers.
	connectWait = 30 * time.Second
	// programsDir, in the state directory, holds the copies of sbx that containers mount.
	programsDir = "programs"
)

// endpoint says how to reach a daemon. Journals hold it, since the janitor and
// `sbx clean` may not share the run's environment.
type endpoint struct {
	Engine string
	URL    string

	// CA, Cert and Key are Docker's TLS files.
	CA, Cert, Key string `json:",omitempty"`

	// Identity is Podman's SSH key, and Machine says that it leads to Podman's own VM.
	Identity string `json:",omitempty"`
	Machine  bool   `json:",omitempty"`
	// Service, if set, is the podman that serves when nothing listens at URL.
	Service program `json:",omitzero"`
}

// adapter is what the engines do differently.
type adapter interface {
	describe(context.Context) (facts, error)
	createContainer(context.Context, facts, spec) error
	createNetwork(context.Context, networkSpec) error
	close()
}

// connection is the Docker API, which both engines serve, and the adapter for the rest.
type connection struct {
	adapter
	api *client.Client
	at  endpoint
}

func (at endpoint) dial(ctx context.Context) (connection, error) {
	if at.Engine == Podman {
		return dialPodman(ctx, at)
	}
	return dialDocker(ctx, at)
}

// daemon is a connection that can run sandboxes.
type daemon struct {
	connection
	host       Host
	facts      facts
	user       runtime.User
	executable *proxyimage.Executable
}

func openDaemon(ctx context.Context, at endpoint, host Host) (*daemon, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, connectWait, at.silence())
	defer cancel()
	conn, err := at.dial(ctx)
	if err != nil {
		return nil, err
	}
	d := &daemon{connection: conn, host: host}
	if d.facts, err = d.describe(ctx); err == nil {
		d.executable, err = proxyimage.Find(d.facts.Arch)
	}
	if err != nil {
		d.close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	d.user = d.facts.caller()
	return d, nil
}

// unreachable explains why no daemon answered.
func (at endpoint) unreachable(ctx context.Context, err error, start, permit string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, os.ErrPermission) {
		return hint.Errorf(permit, "no access to %s's socket at %s: permission denied", at.Engine, at.URL)
	}
	return hint.Errorf(start, "cannot reach %s at %s: %w", at.Engine, at.URL, err)
}

// spec describes a container. Every one has an open standard input, no terminal,
// no log, no way to gain privileges, and none of its image's own settings.
type spec struct {
	name    string
	labels  map[string]string
	image   image
	command []string
	runtime string

	user   runtime.User
	groups []string
	// asCaller says that user numbers must mean what they do on the host.
	asCaller     bool
	writableRoot bool
	capabilities []string
	// selfFiltered says that the first process installs a seccomp filter before
	// any code of the image runs, so the daemon's would only differ from native.
	selfFiltered bool

	mounts []mount
	// volumes maps the image's VOLUME paths to read-only volumes of the run's own.
	volumes map[string]string

	// networks are joined, or else the namespace of the container beside. With
	// neither there is only loopback.
	networks []attachment
	beside   string
	sysctls  map[string]string

	memory int64
	pids   int64
	cpus   float64
}

// mount is a recursive bind, or a new file system in memory if it has no source.
type mount struct {
	source, target string
	readOnly       bool
}

// attachment has no address if the daemon may choose.
type attachment struct {
	network string
	address netip.Addr
}

const cpuPeriod = 100_000 // microseconds

func (s spec) cpuQuota() int64 { return max(1000, int64(s.cpus*cpuPeriod)) }

func (s spec) userName() string { return fmt.Sprintf("%d:%d", s.user.UID, s.user.GID) }

// networkSpec describes a bridge. On an internal one the host has no address.
type networkSpec struct {
	name     string
	labels   map[string]string
	subnet   netip.Prefix
	internal bool
	mtu      int
}
