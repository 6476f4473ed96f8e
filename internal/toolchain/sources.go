package toolchain

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
)

// SourceDir is the directory that lists the sources of the preset apt or apk,
// on the host or in an image. It is empty for other presets.
func SourceDir(preset string) string {
	if preset == "apt" || preset == "apk" {
		return "/etc/" + preset
	}
	return ""
}

// SourceRegistry reads the repositories of apt or apk from the contents of
// SourceDir(preset). The tool inside reads the same files, so Env is empty.
func SourceRegistry(preset string, dir fs.FS) (Registry, error) {
	read := apkSources
	if preset == "apt" {
		read = aptSources
	}
	addresses, err := read(dir)
	var r Registry
	for i := 0; err == nil && i < len(addresses); i++ {
		_, err = r.add(addresses[i])
	}
	if err != nil {
		return Registry{}, fmt.Errorf("read %s: %w", SourceDir(preset), err)
	}
	if len(r.URLs) == 0 {
		return Registry{}, hint.Errorf("use an --image that has "+preset+", or name the mirror: --allow 'GET https://HOST/*'",
			"%s lists no HTTP or HTTPS repository", SourceDir(preset))
	}
	return r, nil
}

func apkSources(dir fs.FS) ([]string, error) {
	// The words that are not addresses, such as @tags, are passed over later.
	text, err := readLists(dir, "repositories", "repositories.d/*.list")
	return strings.Fields(text), err
}

func aptSources(dir fs.FS) ([]string, error) {
	oneLine, err1 := readLists(dir, "sources.list", "sources.list.d/*.list")
	stanzas, err2 := readLists(dir, "sources.list.d/*.sources")
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	var addresses []string
	for _, address := range slices.Concat(oneLineURIs(oneLine), deb822URIs(stanzas)) {
		// Cloud images and hosted runners list their mirrors in a file of its own.
		file, ok := strings.CutPrefix(address, "mirror+file:")
		if !ok {
			addresses = append(addresses, address)
		} else if name, ok := strings.CutPrefix(strings.TrimLeft(file, "/"), "etc/apt/"); ok {
			mirrors, err := readLists(dir, name)
			if err != nil {
				return nil, err
			}
			addresses = append(addresses, strings.Fields(mirrors)...)
		}
	}
	return addresses, nil
}

// readLists joins the files that match, without their comments, and with an
// empty line after each.
func readLists(dir fs.FS, patterns ...string) (string, error) {
	var text strings.Builder
	for _, pattern := range patterns {
		names, err := fs.Glob(dir, pattern)
		if err != nil {
			return "", err
		}
		for _, name := range names {
			data, err := fs.ReadFile(dir, name)
			// What the caller cannot read, the tool inside cannot read either.
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
				return "", err
			}
			for line := range strings.Lines(strings.TrimPrefix(string(data), byteOrderMark)) {
				// A comment line must not turn into the empty line that ends a stanza.
				if line, _, comment := strings.Cut(line, "#"); !comment || strings.TrimSpace(line) != "" {
					text.WriteString(strings.TrimRight(line, " \t\r\n") + "\n")
				}
			}
			text.WriteString("\n")
		}
	}
	return text.String(), nil
}

// oneLineURIs reads lines of the form: deb [OPTIONS] URI SUITE COMPONENT...
func oneLineURIs(text string) []string {
	var uris []string
	for line := range strings.Lines(text) {
		kind, _, rest := cutAny(strings.TrimSpace(line), " \t")
		if rest = strings.TrimSpace(rest); strings.HasPrefix(rest, "[") {
			_, rest, _ = strings.Cut(rest, "]")
		}
		if fields := strings.Fields(rest); len(fields) > 0 && (kind == "deb" || kind == "deb-src") {
			uris = append(uris, strings.Trim(fields[0], `"`))
		}
	}
	return uris
}

func deb822URIs(text string) []string {
	var uris []string
	unfold := strings.NewReplacer("\n ", " ", "\n\t", " ")
	for stanza := range strings.SplitSeq(text, "\n\n") {
		fields := map[string]string{}
		for line := range strings.Lines(unfold.Replace(stanza)) {
			name, value, _ := strings.Cut(line, ":")
			fields[strings.ToLower(name)] = strings.TrimSpace(value)
		}
		if !slices.Contains([]string{"no", "false", "off", "disable", "without", "0"}, strings.ToLower(fields["enabled"])) {
			uris = append(uris, strings.Fields(fields["uris"])...)
		}
	}
	return uris
}
