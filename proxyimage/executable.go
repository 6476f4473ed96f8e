// Package proxyimage gets sbx's own executable into containers, offline: as an
// image for the proxy, and as a directory that any other image can mount.
package proxyimage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"github.com/sbx-run/sbx/internal/hint"
)

// Dir is where a container has the executable, with its loader and libraries.
const Dir = "/.sbx"

const (
	programName = "sbx"
	loaderName  = "ld.so"
	// selfPath stays this very program, even after its file is replaced.
	selfPath = "/proc/self/exe"
)

// Executable is a Linux build of this program.
type Executable struct {
	// ID changes with the file.
	ID string

	arch   string
	path   string
	loader string // empty if it is static
}

// Find returns the executable for containers of a Go architecture: this one if
// it fits, and otherwise the sbx-linux-ARCH beside it.
func Find(arch string) (*Executable, error) {
	e := &Executable{arch: arch, path: selfPath}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != arch {
		if self, err = filepath.EvalSymlinks(self); err != nil {
			return nil, err
		}
		e.path = filepath.Join(filepath.Dir(self), "sbx-linux-"+arch)
	}
	info, err := os.Stat(e.path)
	if err == nil {
		e.loader, err = loaderOf(e.path)
	}
	if err == nil && e.loader != "" && e.path != selfPath {
		err = fmt.Errorf("%s is not statically linked", e.path)
	}
	if err != nil {
		return nil, hint.Errorf("keep the release archive's sbx-linux-"+arch+" beside sbx, or build it with CGO_ENABLED=0 GOOS=linux GOARCH="+arch,
			"containers need a Linux build of sbx: %w", err)
	}
	// Reading all of it would take longer than a run.
	sum := sha256.Sum256(fmt.Append(nil, arch, self, info.Size(), info.ModTime().UnixNano()))
	e.ID = fmt.Sprintf("%x", sum[:8])
	return e, nil
}

// Static reports whether the executable loads no code of the image that it runs in.
func (e *Executable) Static() bool { return e.loader == "" }

// Command returns the command line that runs the executable in a container.
func (e *Executable) Command(args ...string) []string {
	command := []string{path.Join(Dir, programName)}
	if !e.Static() {
		command = []string{path.Join(Dir, loaderName), "--library-path", Dir, command[0]}
	}
	return append(command, args...)
}

// files maps the names in Dir to the host's files.
func (e *Executable) files() (map[string]string, error) {
	files := map[string]string{programName: e.path}
	if e.Static() {
		return files, nil
	}
	libraries, err := loadedLibraries()
	maps.Copy(files, libraries)
	files[loaderName] = e.loader
	return files, err
}

// Install returns a directory below parent, named by ID, to mount at Dir. It is
// a copy, because a daemon in a VM sees few of the host's directories.
func (e *Executable) Install(parent string) (string, error) {
	dir := filepath.Join(parent, e.ID)
	installed := func() bool {
		_, err := os.Stat(filepath.Join(dir, programName))
		return err == nil
	}
	if installed() {
		return dir, nil
	}
	files, err := e.files()
	if err == nil {
		err = os.MkdirAll(parent, 0o700)
	}
	if err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(parent, "draft-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	err = os.Chmod(draft, 0o755)
	for name, source := range files {
		err = errors.Join(err, copyProgram(filepath.Join(draft, name), source))
	}
	if err == nil {
		_ = os.Remove(dir) // if a cache cleaner left it empty
		err = os.Rename(draft, dir)
	}
	// Another run may have been quicker.
	if err != nil && !installed() {
		return "", err
	}
	return dir, nil
}

func copyProgram(target, source string) error {
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(target)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Chmod(0o555), out.Close())
}
