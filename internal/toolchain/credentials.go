package toolchain

import (
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/pathname"
)

// Credentials lists the files and folders where well-known tools keep secrets.
// The paths are absolute, but need not exist or be canonical.
func Credentials(h Host) []string {
	known := h.expandAll(
		// Keys, password stores and histories.
		"~/.ssh", "~/.gnupg", "$GNUPGHOME", "~/.password-store", "~/.pki", "~/.local/share/keyrings",
		"~/.local/share/kwalletd", "~/.config/sops", "~/.config/op", "~/.vault-token", "~/.Xauthority",
		"~/.bash_history", "~/.zsh_history", "~/.local/share/fish/fish_history", "~/.python_history",
		"~/.psql_history", "~/.mysql_history", "~/.pgpass", "~/.my.cnf", "~/.mylogin.cnf",
		// Version control.
		"~/.netrc", "~/_netrc", "$NETRC", "~/.git-credentials", "~/.config/git/credentials",
		"$XDG_CONFIG_HOME/git/credentials", "~/.config/gh", "$XDG_CONFIG_HOME/gh", "$GH_CONFIG_DIR",
		"~/.config/hub", "~/.config/glab-cli", "~/.subversion/auth", "~/.gitconfig", "~/.config/git/config",
		// Clouds and clusters.
		"~/.aws", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE", "~/.azure", "$AZURE_CONFIG_DIR",
		"~/.config/gcloud", "$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS", "~/.boto", "~/.s3cfg", "~/.oci",
		"~/.config/doctl", "~/.config/rclone", "~/.fly/config.yml", "~/.kube", "~/.config/helm",
		"~/.terraformrc", "~/.terraform.d/credentials.tfrc.json", "~/.pulumi/credentials.json",
		"~/.docker/config.json", "~/.docker/contexts", "~/.docker/key.pem", "$DOCKER_CONFIG/config.json",
		"$DOCKER_CERT_PATH/key.pem", "~/.config/containers/auth.json", "$REGISTRY_AUTH_FILE",
		// Package managers.
		"~/.npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "~/.yarnrc", "~/.yarnrc.yml",
		"~/.config/pnpm", "~/.bunfig.toml", "~/.pypirc", "~/.pip/pip.conf", "~/.config/pip", "$PIP_CONFIG_FILE",
		"~/.config/uv", "~/.local/share/uv/credentials", "~/.config/pypoetry/auth.toml", "~/.condarc",
		"~/.cargo/credentials", "~/.cargo/credentials.toml", "$CARGO_HOME/credentials", "$CARGO_HOME/credentials.toml",
		"~/.cargo/config.toml", "~/.config/go/env", "~/.gem/credentials", "~/.local/share/gem/credentials", "~/.bundle/config",
		"~/.m2/settings.xml", "~/.m2/settings-security.xml", "~/.gradle/gradle.properties",
		"$GRADLE_USER_HOME/gradle.properties", "~/.sbt/.credentials", "~/.ivy2/.credentials",
		"~/.nuget/NuGet", "~/.config/NuGet", "~/.dotnet/corefx", "~/.microsoft/usersecrets",
		"~/.composer/auth.json", "~/.config/composer/auth.json", "/etc/apt/auth.conf", "/etc/apt/auth.conf.d",
		// Agents and model hubs.
		"~/.claude/.credentials.json", "~/.claude.json", "~/.codex/auth.json", "~/.gemini/oauth_creds.json",
		"~/.gemini/.env", "~/.config/github-copilot", "~/.cache/huggingface/token", "~/.cache/huggingface/stored_tokens",
		// Browsers.
		"~/.mozilla", "~/.thunderbird", "~/.config/google-chrome", "~/.config/chromium", "~/.config/microsoft-edge",
		"~/.config/BraveSoftware",
		// macOS.
		"~/Library/Keychains", "~/Library/Cookies", "~/Library/Safari", "~/Library/Application Support/Google/Chrome",
		"~/Library/Application Support/Firefox", "~/Library/Application Support/pip",
		// Windows.
		"$APPDATA/Microsoft/Credentials", "$APPDATA/Microsoft/Protect", "$LOCALAPPDATA/Microsoft/Credentials",
		"$APPDATA/GitHub CLI", "$APPDATA/gcloud", "$APPDATA/NuGet", "$APPDATA/pip", "$APPDATA/npm/etc/npmrc",
		"$APPDATA/Mozilla", "$LOCALAPPDATA/Google/Chrome", "$LOCALAPPDATA/Microsoft/Edge",
	)
	// Tools are often told to read their settings from /dev/null.
	return slices.DeleteFunc(append(known, filepath.SplitList(h.Getenv("KUBECONFIG"))...), func(path string) bool {
		return !filepath.IsAbs(path) || pathname.WithinAny(path, kernelDirs)
	})
}
