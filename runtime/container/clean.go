package container

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	imagetypes "github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/volume"

	"github.com/sbx-run/sbx/proxyimage"
)

// Clean removes the objects of this machine's runs whose journals are lost, and
// returns how many such runs there were. Proxy images and copies of other
// versions of sbx go too. A daemon that cannot be reached has nothing to remove.
func (e *Engine) Clean(ctx context.Context, stateRoot string) (int, error) {
	at, err := e.locate(ctx)
	// Starting a Podman that was never used would set up its store.
	if err != nil || at.Service.Path != "" && podmanFactsFiles(stateRoot) == nil && listening(ctx, at.URL) != nil {
		return 0, nil
	}
	d, err := openDaemon(ctx, at, e.host)
	if err != nil {
		return 0, nil
	}
	defer d.close()
	ctx, done := d.watch(ctx)
	defer done()
	objects, err := d.labelled(ctx)
	if err != nil {
		return 0, explain(ctx, "list "+e.name+"'s objects", err)
	}
	machine, _ := os.Hostname()
	cleaned := map[string]bool{}
	for _, o := range objects {
		id := o.labels[runLabel]
		// Containers end with their sbx, so one that runs has a live one.
		live := slices.ContainsFunc(objects, func(other labelled) bool { return other.running && other.labels[runLabel] == id })
		if _, missing := os.Lstat(o.labels[journalLabel]); !live && o.labels[machineLabel] == machine && errors.Is(missing, fs.ErrNotExist) {
			cleaned[id], err = true, errors.Join(err, d.remove(ctx, o.kind, o.name, time.Time{}))
		}
	}
	return len(cleaned), errors.Join(err, d.removeOtherVersions(ctx, stateRoot))
}

type labelled struct {
	kind    objectKind
	name    string
	labels  map[string]string
	running bool
}

// labelled lists all runs' objects, in an order in which they can be removed.
func (d *daemon) labelled(ctx context.Context) ([]labelled, error) {
	ours := filters.NewArgs(filters.Arg("label", runLabel))
	containers, containersErr := d.api.ContainerList(ctx, container.ListOptions{All: true, Filters: ours})
	networks, networksErr := d.api.NetworkList(ctx, network.ListOptions{Filters: ours})
	volumes, volumesErr := d.api.VolumeList(ctx, volume.ListOptions{Filters: ours})
	images, imagesErr := d.api.ImageList(ctx, imagetypes.ListOptions{Filters: ours})
	var all []labelled
	// Podman keeps a container while another shares its network.
	turn := func(c container.Summary) int {
		return map[string]int{firewallRole: -1, namespaceRole: 1}[c.Names[0][strings.LastIndexByte(c.Names[0], '-')+1:]]
	}
	slices.SortFunc(containers, func(a, b container.Summary) int { return turn(a) - turn(b) })
	for _, c := range containers {
		all = append(all, labelled{containerKind, c.ID, c.Labels, c.State == container.StateRunning})
	}
	for _, n := range networks {
		all = append(all, labelled{kind: networkKind, name: n.Name, labels: n.Labels})
	}
	for _, v := range volumes.Volumes {
		all = append(all, labelled{kind: volumeKind, name: v.Name, labels: v.Labels})
	}
	for _, i := range images {
		all = append(all, labelled{kind: imageKind, name: i.ID, labels: i.Labels})
	}
	return all, errors.Join(containersErr, networksErr, volumesErr, imagesErr)
}

// removeOtherVersions leaves what is in use. A run makes anew whatever it misses.
func (d *daemon) removeOtherVersions(ctx context.Context, stateRoot string) error {
	images, err := d.api.ImageList(ctx, imagetypes.ListOptions{Filters: filters.NewArgs(filters.Arg("label", proxyimage.Label))})
	current := d.executable.Proxy().Name()
	for _, i := range images {
		for _, name := range i.RepoTags {
			if name != current && strings.HasPrefix(name, strings.TrimSuffix(current, d.executable.ID)) {
				_, _ = d.api.ImageRemove(ctx, name, imagetypes.RemoveOptions{})
			}
		}
	}
	if live, _ := os.ReadDir(filepath.Join(stateRoot, "runs")); len(live) > 0 {
		return err
	}
	copies, _ := os.ReadDir(filepath.Join(stateRoot, programsDir))
	for _, dir := range copies {
		if dir.Name() != d.executable.ID {
			err = errors.Join(err, os.RemoveAll(filepath.Join(stateRoot, programsDir, dir.Name())))
		}
	}
	return err
}
