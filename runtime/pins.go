package runtime

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/sbx-run/sbx/internal/wire"
)

// addPins stops the command from renaming a directory that has a mount below
// it, which would carry a masked file to where the next run does not look.
//
// Linux refuses to rename a directory that is a mount point anywhere in the
// caller's mount namespace. Mounting it in place would also make rename and
// link fail with EXDEV between it and the rest of the workspace, so the mounts
// go on a second view of the tree, in a directory that nobody can enter.
func (m *mounter) addPins() {
	views := map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(m.mounts)) {
		tree, found := m.around(path)
		if !found || tree.Staged || tree.ReadOnly {
			continue
		}
		for dir := filepath.Dir(path); dir != tree.Path; dir = filepath.Dir(dir) {
			pin := Mount{Mount: wire.Mount{Path: dir}, Source: dir, Dir: true}
			if !m.plan.View.PinInPlace {
				pin.Path, pin.ReadOnly = m.secondView(views, tree)+dir[len(tree.Path):], true
			}
			m.mounts[pin.Path] = pin
		}
	}
}

func (m *mounter) secondView(views map[string]string, tree Mount) string {
	if m.plan.Sealed == "" {
		m.plan.Sealed = "/run/sbx-pins"
		m.mounts[m.plan.Sealed] = m.stage(m.plan.Sealed, true, nil)
	}
	if views[tree.Path] == "" {
		view := filepath.Join(m.plan.Sealed, strconv.Itoa(len(views)))
		views[tree.Path] = view
		m.mounts[view] = Mount{Mount: wire.Mount{Path: view, ReadOnly: true}, Source: tree.Source, Dir: true}
	}
	return views[tree.Path]
}
