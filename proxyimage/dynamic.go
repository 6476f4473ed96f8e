package proxyimage

import (
	"debug/elf"
	"io"
	"os"
	"strings"
)

// loaderOf returns an executable's dynamic loader, or "" if it has none.
func loaderOf(path string) (string, error) {
	file, err := elf.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00"), err
		}
	}
	return "", nil
}

// loadedLibraries maps the names of this process's shared libraries to their
// files. The loader has done the search already, and no program need be run.
func loadedLibraries() (map[string]string, error) {
	mappings, err := os.ReadFile("/proc/self/maps")
	libraries := map[string]string{}
	for line := range strings.Lines(string(mappings)) {
		head, path, isFile := strings.Cut(strings.TrimSpace(line), " /")
		if !isFile || !strings.Contains(head, "r-xp") {
			continue
		}
		// After an upgrade, the new file is as good.
		path = "/" + strings.TrimSuffix(path, " (deleted)")
		if file, err := elf.Open(path); err == nil {
			if names, _ := file.DynString(elf.DT_SONAME); len(names) == 1 && !strings.Contains(names[0], "/") {
				libraries[names[0]] = path
			}
			_ = file.Close()
		}
	}
	return libraries, err
}
