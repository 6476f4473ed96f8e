package container

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/runtime"
)

// addMounts renders planned mounts, and undoes what a daemon would add to them.
func (r *run) addMounts(s *spec, planned []runtime.Mount) error {
	for _, m := range planned {
		if m.Source == "/etc" && r.facts.Engine == Docker && r.facts.Rootless {
			m.Source = linkToRealEtc(filepath.Join(r.job.Journal.Dir, s.name+"-etc"))
		}
		s.mounts = append(s.mounts, mount{m.Source, m.Path, m.ReadOnly})
	}
	// Where the host's are links, the daemon would put its own at their targets.
	s.addNameFiles(r.job.Plan)
	if r.facts.local() {
		s.mounts = append(s.mounts, readOnlySubmounts(planned, writableMounts(), r.facts.DataRoot, "/var/lib/docker", "/var/lib/containers/storage")...)
	}
	// Podman can be told to ignore them.
	if r.facts.Engine == Docker {
		return s.sealVolumes(planned)
	}
	return nil
}

// linkToRealEtc returns a path by which rootless Docker reaches the host's /etc.
// Its own is a copy, whose entries are links into the real one. If this fails,
// the guest finds the copy and refuses.
func linkToRealEtc(link string) string {
	for _, dir := range []string{"/etc/pam.d", "/etc/security", "/etc/ssl"} {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() && os.Symlink(dir+"/..", link) == nil {
			return link
		}
	}
	return "/etc"
}

func (s *spec) addNameFiles(plan *runtime.Plan) {
	for _, target := range []string{"/etc/hosts", "/etc/resolv.conf"} {
		if source := plan.Replaced[target]; source != "" && !s.mountsAt(target) {
			s.mounts = append(s.mounts, mount{source, target, true})
		}
	}
}

func (s *spec) mountsAt(target string) bool {
	return slices.ContainsFunc(s.mounts, func(m mount) bool { return m.target == target })
}

// around returns the deepest of the sorted mounts that holds target.
func around(planned []runtime.Mount, target string) (runtime.Mount, bool) {
	for _, m := range slices.Backward(planned) {
		if runtime.Within(target, m.Path) {
			return m, true
		}
	}
	return runtime.Mount{}, false
}

// readOnlySubmounts binds again each mount that a read-only directory holds,
// since only the newest daemons make those read-only too. Containers' own come
// and go, so the engines' stores are covered as a whole.
func readOnlySubmounts(planned []runtime.Mount, writable []string, stores ...string) (extra []mount) {
	shown := func(point string) bool {
		m, found := around(planned, point)
		if !found || !m.ReadOnly || m.Source != m.Path || m.Path == point {
			return false
		}
		_, err := os.Stat(point)
		return err == nil
	}
	covered := func(point string) bool {
		return slices.ContainsFunc(extra, func(m mount) bool { return m.source == "" && runtime.Within(point, m.target) })
	}
	for _, store := range stores {
		if !covered(store) && shown(store) {
			extra = append(extra, mount{target: store, readOnly: true})
		}
	}
	for _, point := range writable {
		if !covered(point) && shown(point) {
			extra = append(extra, mount{point, point, true})
		}
	}
	return extra
}

// sealVolumes keeps the image's VOLUME paths as read-only as the rest of it.
func (s *spec) sealVolumes(planned []runtime.Mount) error {
	s.volumes = map[string]string{}
	for i, target := range s.image.volumes {
		target = path.Join("/", target)
		m, found := around(planned, target)
		switch {
		case s.mountsAt(target):
		case !found:
			s.volumes[target] = fmt.Sprint(s.name, "-", i)
		case !m.Staged:
			return hint.Errorf("use another image, or another place for the workspace", "the image declares a volume at %s, which would cover part of %s", target, m.Path)
		default:
			source := m.Source + target[len(m.Path):]
			if err := os.MkdirAll(source, 0o755); err != nil {
				return err
			}
			s.mounts = append(s.mounts, mount{source, target, m.ReadOnly})
		}
	}
	return nil
}

// identifyByContent is for a guest on another kernel, whose inode numbers mean
// nothing here. It can still tell a shared directory from one of the same name.
func identifyByContent(checks []wire.Mount, planned []runtime.Mount) {
	for i := range checks {
		check := &checks[i]
		check.Device, check.Inode = 0, 0
		if m, _ := around(planned, check.Path); m.Dir && !m.Staged {
			check.Witness = witnessOf(m.Source)
		}
	}
}

func witnessOf(dir string) *wire.Witness {
	entries, err := os.ReadDir(dir)
	info, statErr := os.Stat(dir)
	if err != nil || statErr != nil {
		return nil
	}
	// Sockets and devices do not cross into a VM.
	if at := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return e.IsDir() || e.Type().IsRegular() }); at >= 0 {
		return &wire.Witness{Name: entries[at].Name()}
	}
	return &wire.Witness{Modified: info.ModTime().Unix()}
}
