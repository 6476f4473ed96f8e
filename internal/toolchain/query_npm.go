package toolchain

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func (h Host) npmQuery() query {
	userconfig := cmp.Or(h.Getenv("npm_config_userconfig"), h.Getenv("NPM_CONFIG_USERCONFIG"), h.expand("~/.npmrc"))
	q := query{
		programs:     []string{"npm"},
		interpreters: []string{"node", "bash"},
		args:         []string{"config", "list", "--json"},
		env:          []string{"npm_config_update_notifier=false"},
		settings:     []string{"npm_config_registry", "NPM_CONFIG_REGISTRY"},
		pathVars:     []string{"npm_config_userconfig", "NPM_CONFIG_USERCONFIG", "npm_config_globalconfig", "NPM_CONFIG_GLOBALCONFIG"},
		files:        []string{"~/.npmrc"},
		parse: func(output []byte, program string) (Registry, []string, error) {
			return h.parseNpm(output, program, userconfig)
		},
	}
	// An npmrc may refer to variables. Only an address needs the real value,
	// but older versions of npm stop at any that is unset.
	settings := readNpmrc(userconfig)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		os.Expand(settings[key], func(name string) string {
			if name = strings.TrimSuffix(name, "?"); isNpmRegistry(key) {
				q.settings = append(q.settings, name)
			} else if strings.Contains(key, "_") { // _authToken and its kin
				q.env = append(q.env, name+"=unused")
			}
			return ""
		})
	}
	return q
}

func isNpmRegistry(key string) bool {
	return key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
}

func (h Host) parseNpm(output []byte, program, userconfig string) (Registry, []string, error) {
	var answer map[string]any
	if err := json.Unmarshal(output, &answer); err != nil {
		return Registry{}, nil, fmt.Errorf("read its answer: %w", err)
	}
	files := []string{filepath.Join(program, "..", "..", "npmrc")} // npm's built-in configuration
	if global, ok := answer["globalconfig"].(string); ok {
		files = append(files, global)
	}
	files = append(files, userconfig)

	// npm leaves out of its answer any value that holds a password or a UUID,
	// so those come from its sources, weakest first.
	config := map[string]string{}
	for _, file := range files {
		for key, value := range readNpmrc(file) {
			config[key] = os.Expand(value, h.Getenv)
		}
	}
	config["registry"] = cmp.Or(h.Getenv("npm_config_registry"), h.Getenv("NPM_CONFIG_REGISTRY"), config["registry"])
	for key, value := range answer {
		config[key], _ = value.(string)
	}
	if config["registry"] == "" {
		return Registry{}, nil, errors.New("its answer names no registry")
	}

	var r Registry
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if isNpmRegistry(key) && config[key] != "" {
			address, err := r.add(config[key])
			if err != nil {
				return Registry{}, nil, err
			}
			r.Npmrc = append(r.Npmrc, npmSetting(key, address))
		}
	}
	return r, files, nil
}

func readNpmrc(file string) map[string]string {
	text, _ := os.ReadFile(file) // npm too passes over a file that it cannot read
	settings := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(string(text), byteOrderMark)) {
		line, _, _ = cutAny(line, ";#")
		if key, value, ok := strings.Cut(line, "="); ok {
			settings[strings.Trim(key, " \t\"'")] = strings.Trim(value, " \t\r\n\"'")
		}
	}
	return settings
}

// npmSetting is one line of an npmrc, whose syntax reads a quoted value as JSON.
func npmSetting(key, value string) string {
	quoted, _ := json.Marshal(value) // a string always encodes
	return key + "=" + string(quoted)
}
