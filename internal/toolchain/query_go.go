package toolchain

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func goQuery() query {
	return query{
		programs:     []string{"go"},
		interpreters: []string{"bash"},
		args:         append([]string{"env", "-json", "GOPROXY", "GOSUMDB", "GOENV", "GOROOT"}, goPrivacySettings...),
		env:          []string{"GOTOOLCHAIN=local", "GO111MODULE=on", "GOWORK=off", "GOFLAGS=-mod=readonly"},
		settings:     append([]string{"GOPROXY", "GOSUMDB"}, goPrivacySettings...),
		pathVars:     []string{"GOENV"},
		parse:        parseGo,
	}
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
