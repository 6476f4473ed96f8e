package proxyimage

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
)

// Label marks each image of this package. Its value is the image's tag.
const Label = "sbx.image"

// Image is an image that can be made here. The same name always gives the same
// image, so runs may load it at the same time.
type Image struct {
	repository, tag, arch string
	entries               func() ([]entry, error)
}

// entry is a file, a link, or a directory if its name ends in a slash.
type entry struct {
	name, link string
	content    []byte
}

// Proxy returns the image that holds only the executable, in Dir.
func (e *Executable) Proxy() Image {
	return Image{"sbx-proxy", e.ID, e.arch, func() ([]entry, error) {
		files, err := e.files()
		entries := []entry{{name: Dir[1:] + "/"}}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			content, readErr := os.ReadFile(files[name])
			entries, err = append(entries, entry{name: Dir[1:] + "/" + name, content: content}), errors.Join(err, readErr)
		}
		return entries, err
	}}
}

// Empty returns an image that holds only links, such as /bin to usr/bin.
func (e *Executable) Empty(links map[string]string) Image {
	sum := sha256.Sum256(fmt.Append(nil, e.arch, links))
	return Image{"sbx-host", fmt.Sprintf("%x", sum[:8]), e.arch, func() ([]entry, error) {
		entries := []entry{{name: Dir[1:] + "/"}}
		for _, path := range slices.Sorted(maps.Keys(links)) {
			entries = append(entries, entry{name: path[1:], link: links[path]})
		}
		return entries, nil
	}}
}

// Name is on localhost, so that no engine ever asks a registry for it.
func (i Image) Name() string { return "localhost/" + i.repository + ":" + i.tag }

// Archive returns the image in the form that `docker load` takes.
func (i Image) Archive() ([]byte, error) {
	entries, err := i.entries()
	if err != nil {
		return nil, err
	}
	layer, layerErr := archive(entries)
	type object = map[string]any
	config, configErr := json.Marshal(object{
		"os": "linux", "architecture": i.arch, "created": "2000-01-01T00:00:00Z",
		"config":  object{"Labels": object{Label: i.tag}},
		"history": []object{{"created": "2000-01-01T00:00:00Z", "created_by": "sbx"}},
		"rootfs":  object{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
	})
	manifest, manifestErr := json.Marshal([]object{{"Config": "config.json", "RepoTags": []string{i.Name()}, "Layers": []string{"layer.tar"}}})
	whole, err := archive([]entry{{name: "manifest.json", content: manifest}, {name: "config.json", content: config}, {name: "layer.tar", content: layer}})
	return whole, errors.Join(layerErr, configErr, manifestErr, err)
}

func archive(entries []entry) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Linkname: e.link, Size: int64(len(e.content)), Mode: 0o755}
		if e.link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
