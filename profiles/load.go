package profiles

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
)

var builtinNames = []string{
	"strict-proxied", "strict-open", "restrictive-proxied", "restrictive-open", "permissive-proxied", "permissive-open",
}

func builtin(name string) Policy {
	files, reach, _ := strings.Cut(name, "-")
	p := Policy{ReadHost: files != "strict"}
	if files == "permissive" {
		p.Write = []string{".git"}
	}
	if reach == "open" {
		p.Allow = []string{"*:*"}
	}
	return p
}

// Load returns a built-in profile, one of the user's own, or a profile file,
// with all that it extends. An argument with a slash or the ending .toml is a
// file. Any other is a name, and never leads to the current directory.
func Load(nameOrFile string) (Policy, error) {
	return load(nameOrFile, "", nil)
}

// load takes a relative file from dir. chain holds the files that extend this one.
func load(nameOrFile, dir string, chain []fs.FileInfo) (Policy, error) {
	if slices.Contains(builtinNames, nameOrFile) {
		return builtin(nameOrFile), nil
	}
	file, err := locate(nameOrFile, dir)
	if err != nil {
		return Policy{}, err
	}
	data, info, err := readProfile(file)
	if err != nil {
		return Policy{}, err
	}
	if slices.ContainsFunc(chain, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return Policy{}, hint.Errorf("remove one of the extends keys", "%s extends itself", file)
	}
	doc, err := parseDocument(file, data)
	if err != nil {
		return Policy{}, err
	}
	p, err := doc.policy(func(parent string) (Policy, error) {
		return load(parent, filepath.Dir(file), append(chain, info))
	})
	if err != nil || !info.Mode().IsRegular() { // a pipe needs no protection
		return p, err
	}
	file, err = filepath.Abs(file)
	p.Files = append(p.Files, file)
	return p, err
}

func locate(nameOrFile, dir string) (string, error) {
	switch {
	case startsAtHome(nameOrFile):
		home, err := os.UserHomeDir()
		return filepath.Join(home, nameOrFile[1:]), err
	case filepath.IsAbs(nameOrFile):
		return filepath.Clean(nameOrFile), nil
	case strings.Contains(filepath.ToSlash(nameOrFile), "/"), strings.EqualFold(filepath.Ext(nameOrFile), ".toml"):
		return filepath.Join(dir, nameOrFile), nil
	}
	config, err := os.UserConfigDir()
	if err != nil {
		return "", hint.Errorf(suggest(nameOrFile, "profiles", builtinNames), "unknown profile %q: %w", nameOrFile, err)
	}
	own := filepath.Join(config, "sbx-run")
	file := filepath.Join(own, nameOrFile+".toml")
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		return file, nil
	}
	names := slices.Clone(builtinNames)
	files, _ := fs.Glob(os.DirFS(own), "*.toml") // the pattern is valid
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file, ".toml"))
	}
	return "", hint.Errorf(suggest(nameOrFile, "profiles", names)+" (a file needs a slash or the ending .toml)",
		"unknown profile %q: it is not built in, and there is no %s", nameOrFile, file)
}

func readProfile(file string) ([]byte, fs.FileInfo, error) {
	const maxSize = 1 << 20
	f, err := os.Open(file)
	if err != nil {
		return nil, nil, fmt.Errorf("read profile: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if err != nil {
		return nil, nil, fmt.Errorf("read profile: %w", err)
	}
	if len(data) > maxSize {
		return nil, nil, fmt.Errorf("%s is too big for a profile", file)
	}
	info, err := f.Stat()
	return data, info, err
}
