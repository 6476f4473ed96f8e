package runtime

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
)

// maxMounts keeps a sandbox within bubblewrap's 9,000 arguments, and its
// start within seconds: each mount makes the next one slower.
const maxMounts = 1000

// Mount is a recursive bind mount. Every mount of a Linux sandbox is one, so
// that all engines build the same view.
type Mount struct {
	// Mount is the place inside, and what the guest must find there.
	wire.Mount
	// Source is on the host.
	Source string
	Dir    bool
	// Staged says that Source is in the run's directory, not the user's.
	Staged bool
}

// mounter turns a plan's table into mounts.
type mounter struct {
	plan   *Plan
	runDir string
	mounts map[string]Mount
	staged int
	errs   []error
}

func (p *Plan) stageMounts(runDir string) error {
	if len(p.Paths) > maxMounts {
		return tooManyMounts(len(p.Paths))
	}
	m := &mounter{plan: p, runDir: runDir, mounts: map[string]Mount{}}
	for _, e := range p.Paths {
		m.addEntry(e)
	}
	m.addIdentity()
	m.addPins()
	if len(m.mounts) > maxMounts {
		return tooManyMounts(len(m.mounts))
	}
	m.addLinks()
	for _, mount := range m.mounts {
		m.makeMountPoint(mount)
		p.Mounts = append(p.Mounts, mount)
	}
	slices.SortFunc(p.Mounts, func(a, b Mount) int { return strings.Compare(a.Path, b.Path) })
	if p.Sealed != "" {
		m.check(os.Chmod(m.mounts[p.Sealed].Source, 0))
	}
	if len(m.errs) > 0 {
		return fmt.Errorf("prepare the sandbox's files: %w", m.errs[0])
	}
	return nil
}

func tooManyMounts(n int) error {
	return hint.Errorf("cover the folder that holds them with one --hide, or use a narrower --workspace",
		"too many paths to hide or protect: they need %d mounts, and the limit is %d", n, maxMounts)
}

func (m *mounter) check(err error) {
	if err != nil {
		m.errs = append(m.errs, err)
	}
}

func (m *mounter) addEntry(e Entry) {
	mount := Mount{Mount: wire.Mount{Path: e.Path, ReadOnly: true}, Source: e.Path, Dir: e.Dir}
	switch {
	case e.Path == "/":
		m.addHostRoot()
		return
	case e.Access == Private:
		mount.Source, mount.Staged, mount.ReadOnly = filepath.Join(m.runDir, e.Path), true, false
		m.check(os.MkdirAll(mount.Source, 0o755))
	case e.Access < Read:
		mount = m.stage(e.Path, e.Dir, e.Content)
		mount.Guard = wire.GuardContents
		if m.plan.Paths.Above(e.Path).Access == Write && e.Access == Redacted {
			mount.Guard = wire.GuardName
		}
	default:
		mount.Device, mount.Inode, mount.ReadOnly = e.device, e.inode, e.Access == Read
		if m.plan.Paths.Above(e.Path).Access == Write {
			mount.Guard = wire.GuardName
		}
	}
	m.mounts[e.Path] = mount
}

// addHostRoot shows all of the host, one top-level name at a time: a container
// cannot mount over its root.
func (m *mounter) addHostRoot() {
	entries, err := os.ReadDir("/")
	m.check(err)
	for _, entry := range entries {
		path := "/" + entry.Name()
		if path == "/proc" || path == "/dev" || path == "/sys" || strings.HasPrefix(path, "/.") {
			continue
		}
		if target, err := os.Readlink(path); err == nil {
			m.plan.Links = append(m.plan.Links, Link{path, target})
		} else if e, exists := describe(Entry{Path: path, Access: Read}); exists && (e.Dir || entry.Type().IsRegular()) {
			m.addEntry(e)
		}
	}
}

// stage makes a read-only stand-in for path: an empty directory, or a file.
func (m *mounter) stage(path string, dir bool, content []byte) Mount {
	m.staged++
	source := filepath.Join(m.runDir, strconv.Itoa(m.staged))
	if dir {
		m.check(os.Mkdir(source, 0o755))
	} else {
		m.check(os.WriteFile(source, content, 0o644))
	}
	made, _ := describe(Entry{Path: source})
	return Mount{Mount: wire.Mount{Path: path, Device: made.device, Inode: made.inode, ReadOnly: true}, Source: source, Dir: dir, Staged: true}
}

// around returns the mount that path lies in, not counting one at path itself.
func (m *mounter) around(path string) (Mount, bool) {
	for path != "/" {
		path = filepath.Dir(path)
		if mount, found := m.mounts[path]; found {
			return mount, true
		}
	}
	return Mount{}, false
}

// makeMountPoint prepares a place in a staged directory. An engine could not
// make it in a read-only one, and a daemon would leave it owned by root.
func (m *mounter) makeMountPoint(mount Mount) {
	parent, found := m.around(mount.Path)
	if !found || !parent.Staged {
		return
	}
	point := parent.Source + mount.Path[len(parent.Path):]
	if mount.Dir {
		m.check(os.MkdirAll(point, 0o755))
		return
	}
	m.check(os.MkdirAll(filepath.Dir(point), 0o755))
	m.check(os.WriteFile(point, nil, 0o644))
}

// addLinks recreates the links that no mount of the host brings along.
func (m *mounter) addLinks() {
	p := m.plan
	slices.SortFunc(p.Links, func(a, b Link) int { return strings.Compare(a.Path, b.Path) })
	// Two sources may spell one link's target differently.
	for _, link := range slices.CompactFunc(p.Links, func(a, b Link) bool { return a.Path == b.Path }) {
		if Within(link.Path, "/dev") || Within(link.Path, "/proc") {
			continue // the engine's own
		}
		if filepath.Dir(link.Path) == "/" {
			p.RootLinks = append(p.RootLinks, link)
			continue
		}
		parent, found := m.around(link.Path)
		if !found && !p.View.Image {
			top := link.Path[:strings.IndexByte(link.Path[1:], '/')+1]
			parent = m.stage(top, true, nil)
			m.mounts[top] = parent
		}
		if parent.Staged {
			path := parent.Source + link.Path[len(parent.Path):]
			m.check(os.MkdirAll(filepath.Dir(path), 0o755))
			if err := os.Symlink(link.Target, path); !errors.Is(err, os.ErrExist) {
				m.check(err)
			}
		}
	}
}
