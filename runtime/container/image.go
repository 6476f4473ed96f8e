package container

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing/fstest"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/build"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/proxyimage"
)

// hostImage is the name of the empty image that shows the host's own programs.
const hostImage = "host"

// defaultPath is Docker's, for an image that sets none.
const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

//go:embed Dockerfile.sandbox
var dockerfile []byte

// image is one that the daemon has, or else one of sbx's own.
type image struct {
	id           string
	env, volumes []string
	// own, if set, is loaded when the daemon lacks it.
	own *proxyimage.Image
}

func (r *run) findImage(ctx context.Context) (image, error) {
	name, err := r.facts.chooseImage(r.job.Plan.Policy)
	if err != nil {
		return image{}, err
	} else if name != hostImage {
		return r.fetchImage(ctx, name)
	}
	links := map[string]string{}
	for _, link := range r.job.Plan.RootLinks {
		links[link.Path] = link.Target
	}
	own := r.executable.Empty(links)
	return image{id: own.Name(), own: &own}, nil
}

// fetchImage pulls an image that is missing. No name means the default image, which it builds.
func (d *daemon) fetchImage(ctx context.Context, name string) (image, error) {
	ctx, done := d.watch(ctx)
	defer done()
	fetch := d.pull
	if name == "" {
		sum := sha256.Sum256(fmt.Append(nil, dockerfile, os.Getenv(baseVariable)))
		name, fetch = fmt.Sprintf("localhost/sbx-sandbox:%x", sum[:8]), d.buildDefault
	}
	found, err := d.api.ImageInspect(ctx, name)
	if cerrdefs.IsNotFound(err) {
		if err = fetch(ctx, name); err == nil {
			found, err = d.api.ImageInspect(ctx, name)
		}
	}
	if err != nil {
		return image{}, explain(ctx, "image "+name, err)
	}
	i := image{id: strings.TrimPrefix(found.ID, "sha256:"), env: []string{defaultPath}}
	if config := found.Config; config != nil {
		i.env, i.volumes = append(i.env, config.Env...), slices.Sorted(maps.Keys(config.Volumes))
	}
	return i, nil
}

// baseVariable names another base for the default image.
const baseVariable = "SBX_BASE_IMAGE"

func (d *daemon) buildDefault(ctx context.Context, name string) error {
	options := build.ImageBuildOptions{Tags: []string{name}, Remove: true, ForceRemove: true}
	if base := os.Getenv(baseVariable); base != "" {
		// The builder would pull it without the user's credentials.
		if _, err := d.fetchImage(ctx, base); err != nil {
			return err
		}
		options.BuildArgs = map[string]*string{"BASE": &base}
	}
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	err := w.WriteHeader(&tar.Header{Name: "Dockerfile", Size: int64(len(dockerfile)), Mode: 0o644})
	_, writeErr := w.Write(dockerfile)
	if err := errors.Join(err, writeErr, w.Close()); err != nil {
		return err
	}
	display := newDisplay(d.host.Notices, "building the default image; this happens once")
	defer display.close()
	built, err := d.api.ImageBuild(ctx, &files, options)
	if err == nil {
		defer built.Body.Close()
		err = follow(built.Body, display.show)
	}
	if err != nil {
		return hint.Errorf("name an image with --image, or a Debian or Ubuntu base in "+baseVariable, "build the default image: %w", err)
	}
	return nil
}

// packageSources returns those parts of an image's /etc that name its package repositories.
func (d *daemon) packageSources(ctx context.Context, name string) (fs.FS, error) {
	i, err := d.fetchImage(ctx, name)
	if err != nil {
		return nil, err
	}
	root, err := state.Root()
	if err != nil {
		return nil, err
	}
	owner, err := state.Begin(root, nil)
	if err != nil {
		return nil, err
	}
	defer owner.End()
	ctx, done := d.watch(ctx)
	defer done()
	// It is never started.
	s := spec{name: nameOf(owner, "files"), image: i, command: []string{"/none"}}
	if err := d.createOwned(ctx, owner, s); err != nil {
		return nil, err
	}
	etc := fstest.MapFS{}
	for _, dir := range []string{"/etc/apt", "/etc/apk"} {
		archive, _, err := d.api.CopyFromContainer(ctx, s.name, dir)
		if err == nil {
			err = errors.Join(readSmallFiles(archive, etc), archive.Close())
		}
		if err != nil && !cerrdefs.IsNotFound(err) {
			return nil, explain(ctx, "read "+dir+" in the image", err)
		}
	}
	return etc, nil
}

func readSmallFiles(archive io.Reader, into fstest.MapFS) error {
	const maxFile, maxAll = 1 << 20, 64 << 20
	for files := tar.NewReader(io.LimitReader(archive, maxAll)); ; {
		header, err := files.Next()
		if err == nil && header.Typeflag == tar.TypeReg && header.Size <= maxFile && fs.ValidPath(header.Name) {
			into[header.Name] = &fstest.MapFile{}
			into[header.Name].Data, err = io.ReadAll(files)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
