package container

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/distribution/reference"
	imagetypes "github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"

	"github.com/sbx-run/sbx/internal/hint"
)

// dockerHub is the key under which `docker login` keeps Docker Hub's credentials.
const dockerHub = "https://index.docker.io/v1/"

func (d *daemon) pull(ctx context.Context, name string) error {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return err
	}
	var options imagetypes.PullOptions
	login, err := d.host.credentials(ctx, credentialFiles(d.facts.Engine), named.Name())
	if err == nil && login != (registry.AuthConfig{}) {
		login.ServerAddress = reference.Domain(named)
		options.RegistryAuth, err = registry.EncodeAuthConfig(login)
	}
	if err != nil {
		return err
	}
	display := newDisplay(d.host.Notices, "pulling "+name)
	defer display.close()
	news, err := d.api.ImagePull(ctx, name, options)
	if err == nil {
		defer news.Close()
		err = follow(news, display.show)
	}
	if err != nil {
		return hint.Errorf(fmt.Sprintf("check the name; if the image is private, run `%s login %s`", d.facts.Engine, reference.Domain(named)),
			"pull %s: %w", name, err)
	}
	return nil
}

// credentialFiles lists where the engine's own command looks, in its order.
func credentialFiles(engine string) []string {
	docker := filepath.Join(dockerDir(), "config.json")
	if engine == Docker {
		return []string{docker}
	} else if named := os.Getenv("REGISTRY_AUTH_FILE"); named != "" {
		return []string{named}
	}
	session := fmt.Sprintf("/run/containers/%d/auth.json", os.Getuid())
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		session = filepath.Join(dir, "containers", "auth.json")
	}
	return []string{session, filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), inHome(".config")), "containers", "auth.json"), docker}
}

// credentials returns the first login for a repository, such as docker.io/library/debian.
func (h Host) credentials(ctx context.Context, files []string, repository string) (registry.AuthConfig, error) {
	domain, _, _ := strings.Cut(repository, "/")
	server := domain
	if domain == "docker.io" {
		server = dockerHub
	}
	for _, file := range files {
		var config struct {
			Auths       map[string]registry.AuthConfig
			CredsStore  string
			CredHelpers map[string]string
		}
		if err := readJSON(file, &config); err != nil && !errors.Is(err, fs.ErrPermission) {
			return registry.AuthConfig{}, err
		}
		if helper := cmp.Or(config.CredHelpers[server], config.CredHelpers[domain], config.CredsStore); helper != "" {
			return h.askHelper(ctx, helper, server)
		}
		// Podman's keys may name a part of a registry, and Docker's may be URLs.
		var keys []string
		for scope := repository; scope != "."; scope = path.Dir(scope) {
			keys = append(keys, scope)
		}
		for _, key := range append(keys, server, "https://"+domain, "http://"+domain, "https://"+domain+"/v1/", "https://"+domain+"/v2/") {
			if login := config.Auths[key]; login != (registry.AuthConfig{}) {
				return decodeLogin(file, login)
			}
		}
	}
	return registry.AuthConfig{}, nil
}

func decodeLogin(file string, login registry.AuthConfig) (registry.AuthConfig, error) {
	if login.Auth == "" {
		return login, nil
	}
	pair, err := base64.StdEncoding.DecodeString(login.Auth)
	if err != nil {
		return login, fmt.Errorf("%s: a login is not base64", file)
	}
	login.Username, login.Password, _ = strings.Cut(string(pair), ":")
	login.Auth = ""
	return login, nil
}

func (h Host) askHelper(ctx context.Context, name, server string) (registry.AuthConfig, error) {
	helper, err := h.find("docker-credential-" + name)
	if err != nil {
		return registry.AuthConfig{}, err
	}
	cmd := helper.prepare(exec.CommandContext(ctx, helper.Path, "get"))
	cmd.Stdin = strings.NewReader(server)
	text, err := cmd.Output()
	var answer struct{ Username, Secret string }
	switch {
	case bytes.Contains(text, []byte("credentials not found")):
		return registry.AuthConfig{}, nil
	case err != nil || json.Unmarshal(text, &answer) != nil:
		// What it printed may hold the secret.
		return registry.AuthConfig{}, fmt.Errorf("%s gave no login for %s: %w", helper.Path, server, cmp.Or(err, errors.New("its answer is not JSON")))
	case answer.Username == "<token>":
		return registry.AuthConfig{IdentityToken: answer.Secret}, nil
	}
	return registry.AuthConfig{Username: answer.Username, Password: answer.Secret}, nil
}
