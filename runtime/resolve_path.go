package runtime

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
)

// Link is a symbolic link that the sandbox needs as the host has it.
type Link struct{ Path, Target string }

const maxLinks = 40

// followLinks returns the canonical form of an absolute path, which need not
// exist, and the links on the way to it.
func followLinks(path string) (string, []Link, error) {
	var links []Link
	done, rest := splitRoot(path)
	for len(rest) > 0 {
		next := filepath.Join(done, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if errors.Is(err, fs.ErrPermission) {
			return "", nil, err
		} else if err != nil {
			done = next
			continue
		}
		if links = append(links, Link{next, target}); len(links) > maxLinks {
			return "", nil, fmt.Errorf("%s: too many symbolic links", path)
		}
		root, parts := splitRoot(target)
		if filepath.IsAbs(target) {
			done = root
		}
		rest = append(parts, rest...)
	}
	return trueSpelling(done), links, nil
}

func splitRoot(path string) (root string, parts []string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator), strings.Split(filepath.ToSlash(path[len(volume):]), "/")
}

// ResolvePath returns the canonical form of an absolute path that the user
// named, and the links on the way to it. It refuses a link that lies in one of
// the untrusted directories: the code in there may have planted it, to lead
// out of that directory or to a protected file in it.
func ResolvePath(path string, untrusted ...string) (string, []Link, error) {
	resolved, links, err := followLinks(path)
	if err != nil {
		return "", nil, err
	}
	for _, link := range links {
		if slices.ContainsFunc(untrusted, func(dir string) bool { return Within(link.Path, dir) }) {
			return "", nil, hint.Errorf(fmt.Sprintf("if you trust the link, name %s itself", resolved),
				"%s is a symbolic link that a sandbox could have made, and leads to %s", link.Path, resolved)
		}
	}
	return resolved, links, nil
}

// CheckWorkspace returns the canonical form of a workspace and of the home
// directory, or says why that cannot be a workspace.
func CheckWorkspace(dir string) (workspace, home string, err error) {
	const next = "run sbx in the project's directory, or name it with --workspace"
	if home, err = os.UserHomeDir(); err == nil {
		home, _, err = followLinks(home)
	}
	if err != nil {
		return "", "", hint.Errorf("set HOME", "find the home directory, which sbx must hide: %w", err)
	}
	if workspace, err = filepath.Abs(dir); err == nil {
		workspace, _, err = followLinks(workspace)
	}
	if err != nil {
		return "", "", hint.Errorf(next, "workspace %s: %w", dir, err)
	}
	info, err := os.Stat(workspace)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", "", hint.Errorf(next, "the workspace %s does not exist", workspace)
	case err != nil:
		return "", "", hint.Errorf(next, "workspace: %w", err)
	case !info.IsDir():
		return "", "", hint.Errorf(next, "the workspace %s is not a directory", workspace)
	case Within(home, workspace) || filepath.Dir(workspace) == workspace:
		return "", "", hint.Errorf(next, "the workspace cannot be %s: that would hand over the whole home directory", workspace)
	}
	return workspace, home, nil
}
