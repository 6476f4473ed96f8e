package toolchain

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strings"
)

func pipQuery() query {
	return query{
		programs:     []string{"pip", "pip3"},
		interpreters: []string{"python3", "python", "bash"},
		args:         []string{"config", "list"},
		env:          []string{"PIP_DISABLE_PIP_VERSION_CHECK=1", "PYTHONDONTWRITEBYTECODE=1"},
		settings:     []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST"},
		pathVars:     []string{"PIP_CONFIG_FILE"},
		files: []string{
			"/etc/pip.conf", "/etc/xdg/pip/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf",
			"/Library/Application Support/pip/pip.conf", "~/Library/Application Support/pip/pip.conf",
			"$ProgramData/pip/pip.ini", "$APPDATA/pip/pip.ini", "~/pip/pip.ini",
		},
		parse: parsePip,
	}
}

const (
	pypiSite  = "https://pypi.org/"
	pypiFiles = "https://files.pythonhosted.org/"
)

// parsePip reads lines of the form section.key='value', in Python's quoting.
func parsePip(output []byte, program string) (Registry, []string, error) {
	config := map[string]string{}
	for line := range strings.Lines(string(output)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		config[key] = strings.NewReplacer(`\n`, " ", `\t`, " ").Replace(strings.Trim(value, `'"`))
	}
	setting := func(key string) string {
		return cmp.Or(config[":env:."+key], config["install."+key], config["global."+key])
	}

	var indexes Registry
	r := Registry{Env: map[string]string{}}
	if setting("index-url") == "" {
		indexes.URLs = []string{pypiSite}
	}
	for _, key := range []string{"index-url", "extra-index-url", "trusted-host"} {
		values := strings.Fields(setting(key))
		for i := range values {
			var err error
			if values[i], err = indexes.add(values[i]); err != nil {
				return Registry{}, nil, err
			}
		}
		if len(values) > 0 {
			r.Env["PIP_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))] = strings.Join(values, " ")
		}
	}
	for _, index := range indexes.URLs {
		base := pipBase(index)
		r.URLs = append(r.URLs, base)
		if base == pypiSite {
			r.URLs = append(r.URLs, pypiFiles)
		}
	}
	prefix := filepath.Join(program, "..", "..")
	return r, []string{filepath.Join(prefix, "pip.conf"), filepath.Join(prefix, "pip.ini")}, nil
}

// pipBase widens an index's address to its parent, since index servers keep
// the files beside /simple/ and not below it.
func pipBase(index string) string {
	if u, err := url.Parse(index); err == nil && (strings.HasSuffix(u.Path, "/simple/") || strings.HasSuffix(u.Path, "/+simple/")) {
		return index[:strings.LastIndex(strings.TrimSuffix(index, "/"), "/")+1]
	}
	return index
}
