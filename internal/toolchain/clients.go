package toolchain

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/network"
)

// ClientSetup points the tools inside at their registries, and makes git and
// npm send each secret's placeholder to its destinations. It never reads a
// secret's value. The files must appear inside the sandbox in dir.
func ClientSetup(registries []Registry, secrets []network.Secret, dir string) Setup {
	s := Setup{Files: map[string][]byte{}, Env: map[string]string{}}
	var npmrc []string
	for _, r := range registries {
		maps.Copy(s.Env, r.Env)
		npmrc = append(npmrc, r.Npmrc...)
	}
	for i, d := range destinations(registries, secrets) {
		n := strconv.Itoa(i)
		// Git hosts take a token as the password of any user; GitHub's apps need this one.
		basic := base64.StdEncoding.EncodeToString([]byte("x-access-token:" + d.placeholder))
		s.Env["GIT_CONFIG_KEY_"+n] = "http." + d.url + ".extraHeader"
		s.Env["GIT_CONFIG_VALUE_"+n] = "Authorization: Basic " + basic
		s.Env["GIT_CONFIG_COUNT"] = strconv.Itoa(i + 1)
		npmrc = append(npmrc, npmSetting(strings.TrimPrefix(d.url, "https:")+":_authToken", d.placeholder))
	}
	// A file, because dash drops variables with names like these, and because
	// a project's own .npmrc outranks it, as it outranks the user's outside.
	if len(npmrc) > 0 {
		s.Files["npmrc"] = []byte(strings.Join(npmrc, "\n") + "\n")
		s.Env["NPM_CONFIG_USERCONFIG"] = inside(dir, "npmrc")
	}
	return s
}

type destination struct{ url, placeholder string }

// destinations gives each base URL to the first secret that names it. The
// longest come first, or git would send one header for each that matches.
func destinations(registries []Registry, secrets []network.Secret) []destination {
	var all []destination
	add := func(url, placeholder string) {
		if url != "" && !slices.ContainsFunc(all, func(d destination) bool { return d.url == url }) {
			all = append(all, destination{url, placeholder})
		}
	}
	for _, secret := range secrets {
		for _, to := range secret.To {
			add(to.BaseURL(), secret.Placeholder)
			// Clients know no wildcards, so name the registries that one stands for.
			for _, r := range registries {
				for _, url := range r.URLs {
					if rule, err := network.ParseRule("GET " + url + "*"); err == nil && to.BaseURL() == "" && to.Blocks(rule) {
						add(rule.BaseURL(), secret.Placeholder)
					}
				}
			}
		}
	}
	slices.SortStableFunc(all, func(a, b destination) int { return cmp.Compare(len(b.url), len(a.url)) })
	return all
}
