package toolchain

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func queryFor(preset string) (query, bool) {
	switch preset {
	case "npm":
		return query{
			programs: []string{"npm"},
			args:     []string{"config", "list", "--json"},
			env:      []string{"npm_config_update_notifier=false"},
			settings: []string{"npm_config_registry", "NPM_CONFIG_REGISTRY"},
			pathVars: []string{"npm_config_userconfig", "NPM_CONFIG_USERCONFIG", "npm_config_globalconfig", "NPM_CONFIG_GLOBALCONFIG"},
			files:    []string{"~/.npmrc"},
			parse:    parseNpm,
		}, true
	case "go":
		return query{
			programs: []string{"go"},
			args:     append([]string{"env", "-json", "GOPROXY", "GOSUMDB", "GOENV", "GOROOT"}, goPrivacySettings...),
			env:      []string{"GOTOOLCHAIN=local", "GO111MODULE=on", "GOWORK=off", "GOFLAGS=-mod=readonly"},
			settings: append([]string{"GOPROXY", "GOSUMDB"}, goPrivacySettings...),
			pathVars: []string{"GOENV"},
			parse:    parseGo,
		}, true
	case "pypi":
		return query{
			programs: []string{"pip", "pip3"},
			args:     []string{"config", "list"},
			env:      []string{"PIP_DISABLE_PIP_VERSION_CHECK=1", "PYTHONDONTWRITEBYTECODE=1"},
			settings: []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST"},
			pathVars: []string{"PIP_CONFIG_FILE"},
			files: []string{
				"/etc/pip.conf", "/etc/xdg/pip/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf",
				"/Library/Application Support/pip/pip.conf", "~/Library/Application Support/pip/pip.conf",
				"$ProgramData/pip/pip.ini", "$APPDATA/pip/pip.ini", "~/pip/pip.ini",
			},
			parse: parsePip,
		}, true
	}
	return query{}, false
}

func parseNpm(output []byte, program string) (Registry, []string, error) {
	var config map[string]any
	if err := json.Unmarshal(output, &config); err != nil {
		return Registry{}, nil, fmt.Errorf("read its answer: %w", err)
	}
	var r Registry
	files := []string{filepath.Join(program, "..", "..", "npmrc")} // npm's built-in configuration
	for _, key := range slices.Sorted(maps.Keys(config)) {
		value, _ := config[key].(string)
		switch {
		case value == "":
		case key == "userconfig" || key == "globalconfig":
			files = append(files, value)
		case key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry"):
			address, err := r.add(value)
			if err != nil {
				return Registry{}, nil, err
			}
			r.Npmrc = append(r.Npmrc, npmSetting(key, address))
		}
	}
	if _, ok := config["registry"]; !ok {
		return Registry{}, nil, errors.New("its answer names no registry")
	}
	return r, files, nil
}

// npmSetting is one line of an npmrc, whose syntax reads a quoted value as JSON.
func npmSetting(key, value string) string {
	quoted, _ := json.Marshal(value) // a string always encodes
	return key + "=" + string(quoted)
}

// goPrivacySettings keep the names of private modules from the public services.
var goPrivacySettings = []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB"}

func parseGo(output []byte, _ string) (Registry, []string, error) {
	var env map[string]string
	if err := json.Unmarshal(output, &env); err != nil {
		return Registry{}, nil, fmt.Errorf("read its answer: %w", err)
	}
	files := []string{filepath.Join(env["GOROOT"], "go.env")}
	defaults, _ := os.ReadFile(files[0]) // absent before Go 1.21, and then no proxy counts as the default
	if filepath.IsAbs(env["GOENV"]) {
		files = append(files, env["GOENV"])
	}
	r, err := goRegistry(env, string(defaults))
	return r, files, err
}

// goRegistry reads the go command's settings. defaults is the toolchain's go.env.
func goRegistry(env map[string]string, defaults string) (Registry, error) {
	r := Registry{Env: map[string]string{}}
	for _, name := range goPrivacySettings {
		if env[name] != "" {
			r.Env[name] = env[name]
		}
	}
	_, defaultProxy, _ := strings.Cut("\n"+defaults, "\nGOPROXY=")
	defaultProxy, _, _ = cutAny(defaultProxy, ",|\r\n")

	// The separators say when to fall back, so they stay as they are.
	for rest := env["GOPROXY"]; rest != ""; {
		var proxy, separator string
		proxy, separator, rest = cutAny(rest, ",|")
		proxy, err := r.add(goURL(strings.TrimSpace(proxy)))
		if err != nil {
			return Registry{}, err
		}
		r.Env["GOPROXY"] += proxy + separator
		// The public proxy sends big downloads to a bucket that is named after
		// it. Anyone could own the bucket that is named after another proxy.
		if host, ok := strings.CutPrefix(strings.TrimSuffix(proxy, "/"), "https://"); ok && "https://"+host == defaultProxy {
			r.URLs = append(r.URLs, "https://storage.googleapis.com/"+strings.ReplaceAll(host, ".", "-")+"-prod/")
		}
	}

	// GOSUMDB is "off", or NAME[+KEY] [URL].
	if fields := strings.Fields(env["GOSUMDB"]); len(fields) > 0 {
		name, _, _ := strings.Cut(fields[0], "+")
		var err error
		if len(fields) > 1 {
			fields[1], err = r.add(goURL(fields[1]))
		} else {
			_, err = r.add(goURL(name))
		}
		if err != nil {
			return Registry{}, err
		}
		r.Env["GOSUMDB"] = strings.Join(fields, " ")
	}
	return r, nil
}

func cutAny(s, separators string) (before, separator, after string) {
	if i := strings.IndexAny(s, separators); i >= 0 {
		return s[:i], s[i : i+1], s[i+1:]
	}
	return s, "", ""
}

// goURL supplies the scheme that Go's settings may leave out. Single words,
// such as "direct" and "off", are not addresses.
func goURL(s string) string {
	if strings.ContainsAny(s, ".:/") && !strings.Contains(s, ":/") && !strings.HasPrefix(s, "/") {
		return "https://" + s
	}
	return s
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
