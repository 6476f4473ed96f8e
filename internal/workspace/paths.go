package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/pathname"
)

const separator = string(filepath.Separator)

func anyWithin(dir string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return pathname.Within(path, dir) })
}

func listed(paths []string, path string) bool {
	return slices.ContainsFunc(paths, func(p string) bool { return pathname.Same(p, path) })
}

// anchor is filepath.Join without the cleaning, which is wrong after a link.
func anchor(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return strings.TrimSuffix(dir, separator) + separator + path
}

// ancestors yields the directories above path, the nearest first.
func ancestors(path string) func(func(string) bool) {
	return func(yield func(string) bool) {
		for dir := filepath.Dir(path); dir != path && yield(dir); dir = filepath.Dir(dir) {
			path = dir
		}
	}
}

type link struct{ path, target string }

// route is the way that the kernel takes to a path.
type route struct {
	links []link
	end   string      // where it leads, or the step at which it failed
	mode  fs.FileMode // of end
	err   error
}

// resolve follows an absolute path step by step. It saves the steps down to
// canonical, a directory known to be free of links, if path starts with it.
func resolve(canonical, path string) route {
	const maxLinks = 64
	r := route{end: canonical, mode: fs.ModeDir}
	var steps []string
	turn := func(to string) {
		if filepath.IsAbs(to) {
			volume := filepath.VolumeName(to)
			r.end, to = filepath.Clean(volume+separator), to[len(volume):]
		}
		steps = append(strings.Split(filepath.FromSlash(to), separator), steps...)
	}
	if rest, ok := strings.CutPrefix(path, canonical+separator); ok && canonical != "" {
		path = "." + separator + rest
	}
	for turn(path); len(steps) > 0; {
		step := steps[0]
		if steps = steps[1:]; step == "" || step == "." {
			continue
		}
		dir := r.end
		r.end = filepath.Join(dir, step)
		info, err := os.Lstat(r.end)
		if err != nil {
			r.err = err
			return r
		}
		if r.mode = info.Mode().Type(); !isLink(r.mode) {
			continue
		}
		target, err := os.Readlink(r.end)
		if err != nil {
			continue // a Windows reparse point that is no link
		}
		if r.links = append(r.links, link{r.end, target}); len(r.links) > maxLinks {
			r.err = syscall.ELOOP
			return r
		}
		r.end, r.mode = dir, fs.ModeDir
		turn(target)
	}
	return r
}

// direct reports whether the route arrives without passing a link.
func (r route) direct() bool { return r.err == nil && len(r.links) == 0 }

// isLink includes Windows junctions, which Go reports as irregular.
func isLink(mode fs.FileMode) bool { return mode&(fs.ModeSymlink|fs.ModeIrregular) != 0 }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

var errNotRegular = errors.New("not a regular file")

// openRegular opens a regular file of at most limit bytes. It never opens a
// device or waits on a FIFO, even if one is swapped in meanwhile.
func openRegular(path string, limit int64) (*os.File, int64, error) {
	check := func(info fs.FileInfo, err error) (int64, error) {
		switch {
		case err != nil:
			return 0, err
		case !info.Mode().IsRegular():
			return 0, fmt.Errorf("%s: %w", path, errNotRegular)
		case info.Size() > limit:
			return 0, fmt.Errorf("%s: larger than %d bytes", path, limit)
		}
		return info.Size(), nil
	}
	if _, err := check(os.Stat(path)); err != nil {
		return nil, 0, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	size, err := check(file.Stat())
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, size, nil
}

// readSmall reads a configuration file or the like.
func readSmall(path string) (string, error) {
	file, size, err := openRegular(path, 8<<20)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data := make([]byte, size)
	_, err = io.ReadFull(file, data)
	return string(data), err
}

// identity tells files apart, whatever their names.
type identity struct{ device, inode uint64 }

type fileFacts struct {
	identity
	shared bool // a regular file with more than one name
}
