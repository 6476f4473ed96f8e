package container

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
)

const dockerSocket = "/var/run/docker.sock"

// locateDocker finds the daemon as the docker command does.
func locateDocker() (at endpoint, err error) {
	at = endpoint{Engine: Docker, URL: os.Getenv("DOCKER_HOST")}
	if at.URL == "" {
		at, err = dockerContext()
	} else if os.Getenv("DOCKER_TLS_VERIFY") != "" && strings.HasPrefix(at.URL, "tcp://") {
		at.useTLS(cmp.Or(os.Getenv("DOCKER_CERT_PATH"), dockerDir()))
	}
	if strings.HasPrefix(at.URL, "ssh://") {
		err = hint.Errorf("run sbx on that machine, or choose a local daemon with DOCKER_CONTEXT",
			"Docker is reached over SSH, and a daemon on another machine cannot see the workspace")
	}
	return at, err
}

func dockerContext() (endpoint, error) {
	name := os.Getenv("DOCKER_CONTEXT")
	if name == "" {
		var config struct{ CurrentContext string }
		if err := readJSON(filepath.Join(dockerDir(), "config.json"), &config); err != nil {
			return endpoint{}, err
		}
		name = config.CurrentContext
	}
	if name == "" || name == "default" {
		return endpoint{Engine: Docker, URL: "unix://" + defaultDockerSocket()}, nil
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	if err := readJSON(filepath.Join(dockerDir(), "contexts", "meta", id, "meta.json"), &meta); err != nil {
		return endpoint{}, err
	}
	at := endpoint{Engine: Docker, URL: meta.Endpoints.Docker.Host}
	if at.URL == "" {
		return at, hint.Errorf("see `docker context ls`", "the Docker context %q does not exist", name)
	}
	if dir := filepath.Join(dockerDir(), "contexts", "tls", id, "docker"); exists(dir) {
		at.useTLS(dir)
	}
	return at, nil
}

// defaultDockerSocket is a rootless daemon's, if only that is there.
func defaultDockerSocket() string {
	if own := filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "docker.sock"); filepath.IsAbs(own) && !exists(dockerSocket) && exists(own) {
		return own
	}
	return dockerSocket
}

func (at *endpoint) useTLS(dir string) {
	dir, _ = filepath.Abs(dir)
	if at.CA = filepath.Join(dir, "ca.pem"); exists(filepath.Join(dir, "cert.pem")) {
		at.Cert, at.Key = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	}
}

func dockerDir() string { return cmp.Or(os.Getenv("DOCKER_CONFIG"), inHome(".docker")) }

// inHome never returns a relative path, which would lead into the workspace.
func inHome(path string) string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(home, "/"), path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readJSON leaves into as it is if the file is missing or empty.
func readJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); len(text) == 0 {
		return nil
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
