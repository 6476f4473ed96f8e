package container

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	imagetypes "github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/state"
)

// The kinds of journal record.
const (
	objectRecord = "container-object"
	// A creation is on record from just before the request until its answer.
	creationRecord = "container-creation"
)

const (
	// creationWait is how long a request may go on in the daemon after sbx has died.
	creationWait = 3 * time.Second
	// removalWait is how long an object may stay in use by one that another janitor removes.
	removalWait = 30 * time.Second
	// hangUpWait is how long containers have to end by themselves, as they
	// do once sbx hangs up. Killing one just as it ends makes Docker handle its
	// end twice, which can leave it listed forever though it was removed.
	hangUpWait = time.Second
	retryPause = 50 * time.Millisecond
)

// Every object carries its run's identifier, and where that run's journal is.
const (
	runLabel     = "sbx.run"
	machineLabel = "sbx.machine"
	journalLabel = "sbx.journal"
)

func labelsOf(owner *state.Run) map[string]string {
	machine, _ := os.Hostname()
	return map[string]string{runLabel: owner.ID, machineLabel: machine, journalLabel: owner.Dir}
}

// The roles of containers that others share a network namespace with, or that join one.
const (
	namespaceRole = "namespace"
	firewallRole  = "firewall"
)

func nameOf(owner *state.Run, role string) string { return "sbx-" + owner.ID + "-" + role }

type objectKind string

const (
	containerKind objectKind = "container"
	networkKind   objectKind = "network"
	volumeKind    objectKind = "volume"
	imageKind     objectKind = "image"
)

// recorded is something in a daemon that must go with its run.
type recorded struct {
	At   endpoint
	Kind objectKind
	Name string
}

// create puts an object in the owner's journal, and then calls request to make it.
func (c connection) create(ctx context.Context, owner *state.Run, kind objectKind, name string, request func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	what := recorded{c.at, kind, name}
	if _, err := owner.Record(objectRecord, what); err != nil {
		return err
	}
	answered, err := owner.Record(creationRecord, what)
	if err != nil {
		return err
	}
	if err = request(); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	answered()
	return err
}

func (c connection) has(ctx context.Context, kind objectKind, name string) bool {
	var err error
	switch kind {
	case containerKind:
		_, err = c.api.ContainerInspect(ctx, name)
	case networkKind:
		_, err = c.api.NetworkInspect(ctx, name, network.InspectOptions{})
	case volumeKind:
		_, err = c.api.VolumeInspect(ctx, name)
	case imageKind:
		_, err = c.api.ImageInspect(ctx, name)
	}
	return err == nil
}

// remove kills a container that still runs at killAt. It succeeds if the object is not there.
func (c connection) remove(ctx context.Context, kind objectKind, name string, killAt time.Time) error {
	for giveUp := time.Now().Add(removalWait); ; time.Sleep(retryPause) {
		var err error
		switch kind {
		case containerKind:
			kill := c.at.Engine != Docker || time.Now().After(killAt)
			err = c.api.ContainerRemove(ctx, name, container.RemoveOptions{Force: kill, RemoveVolumes: true})
		case networkKind:
			err = c.api.NetworkRemove(ctx, name)
		case volumeKind:
			err = c.api.VolumeRemove(ctx, name, false)
		case imageKind:
			_, err = c.api.ImageRemove(ctx, name, imagetypes.RemoveOptions{})
		}
		// Podman looks through all containers first, and gives up if one of those goes meanwhile.
		if err == nil || cerrdefs.IsNotFound(err) && (kind == containerKind || !strings.Contains(err.Error(), "no such container")) {
			return nil
		}
		if _, down := c.api.Ping(ctx); down != nil || time.Now().After(giveUp) {
			return fmt.Errorf("remove the %s %s: %w", kind, name, err)
		}
	}
}

// Undos returns what the janitor needs for these engines' records, and a
// function that closes the connections which they make.
func Undos() (undos state.Undos, release func()) {
	open := map[endpoint]connection{}
	with := func(do func(context.Context, connection, recorded) error) state.Undo {
		return state.UndoOf(func(ctx context.Context, what recorded) error {
			ctx, cancel := context.WithTimeout(ctx, connectWait+removalWait)
			defer cancel()
			if _, known := open[what.At]; !known {
				conn, err := what.At.dial(ctx)
				if err != nil {
					return err
				}
				open[what.At] = conn
			}
			return do(ctx, open[what.At], what)
		})
	}
	giveUp := sync.OnceValue(func() time.Time { return time.Now().Add(creationWait) })
	killAt := sync.OnceValue(func() time.Time { return time.Now().Add(hangUpWait) })
	undos = state.Undos{
		objectRecord: with(func(ctx context.Context, c connection, what recorded) error {
			return c.remove(ctx, what.Kind, what.Name, killAt())
		}),
		creationRecord: with(func(ctx context.Context, c connection, what recorded) error {
			for !c.has(ctx, what.Kind, what.Name) && time.Now().Before(giveUp()) {
				time.Sleep(retryPause)
			}
			return nil
		}),
	}
	return undos, func() {
		for _, conn := range open {
			conn.close()
		}
	}
}

// explain puts the daemon's refusal in sbx's words. It returns nil for nil.
func explain(ctx context.Context, what string, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case hint.Of(err) != "":
		return err
	}
	return fmt.Errorf("%s: %w", what, err)
}
