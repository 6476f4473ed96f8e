//go:build unix

package toolchain

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDiscover(t *testing.T) {
	node := func(prefix string) []string {
		return []string{prefix + "/bin/node", prefix + "/lib/node_modules/npm/bin/npm-cli.js", prefix + "/include/node/", prefix + "/etc/npmrc"}
	}
	tests := []struct {
		name  string
		files []string
		env   string
		want  []string
	}{
		{
			"an unknown entry grants only itself",
			[]string{"~/.tool/bin/tool", "~/.tool/lib/", "~/.tool/token"}, "PATH=~/.tool/bin:~/missing:~/.tool/token:/usr/bin:/bin",
			[]string{"read ~/.tool/bin"},
		},
		{
			"broad entries grant nothing",
			[]string{"~/.local/share/", "~/.config/", "~/.ssh/", "~/up -> ..", "^/xdg/"},
			"PATH=/:~:^:~/.local:~/.local/share:~/.config:~/.ssh:~/up:/tmp:/proc/self:/dev:/home:^/xdg XDG_CONFIG_HOME=^/xdg", nil,
		},
		{
			"a manager's root cannot be home",
			[]string{"~/shims/python"}, "PATH=~/shims PYENV_ROOT=~", []string{"read ~/shims"},
		},
		{
			"entries that the sandbox controls grant nothing",
			[]string{"~/work/bin/", "~/secret/", "~/work/out -> ~/secret", "~/via -> work/out", "~/work/py/shims/", "~/work/go/bin/go"},
			"PATH=~/work/bin:~/work/out:~/via:secret PYENV_ROOT=~/work/py GOROOT=~/work/go", nil,
		},
		{
			"rustup, without cargo's home",
			[]string{"~/.cargo/bin/rustup", "~/.cargo/credentials.toml", "~/.cargo/registry/", "~/.rustup/toolchains/"},
			"PATH=~/.cargo/bin CARGO_HOME=~/.cargo RUSTUP_TOOLCHAIN=beta",
			[]string{"read ~/.cargo/bin", "read ~/.rustup", "RUSTUP_HOME=~/.rustup", "RUSTUP_TOOLCHAIN=beta"},
		},
		{
			"uv's interpreters, for a virtualenv in the workspace",
			[]string{"~/bin/uv", "~/.local/share/uv/python/", "~/.local/share/uv/credentials/", "~/work/.venv/bin/"},
			"PATH=~/work/.venv/bin:~/bin VIRTUAL_ENV=~/work/.venv",
			[]string{"read ~/.local/share/uv/python", "read ~/bin", "VIRTUAL_ENV=~/work/.venv"},
		},
		{
			"a manager that is not on PATH",
			[]string{"~/.rustup/toolchains/", "~/.pyenv/shims/"}, "PATH=^/none", nil,
		},
		{
			"pyenv",
			[]string{"~/.pyenv/shims/python", "~/.pyenv/bin/", "~/.pyenv/versions/3.12/pip.conf"}, "PATH=~/.pyenv/shims:~/.pyenv/bin",
			[]string{"read ~/.pyenv", "hide ~/.pyenv/versions/3.12/pip.conf", "PYENV_ROOT=~/.pyenv"},
		},
		{
			"nvm",
			node("~/.nvm/versions/node/v22"), "PATH=~/.nvm/versions/node/v22/bin",
			[]string{"read ~/.nvm/versions/node/v22/bin", "read ~/.nvm/versions/node/v22/include/node", "read ~/.nvm/versions/node/v22/lib/node_modules"},
		},
		{
			"fnm, through its link for one shell",
			append(node("~/fnm/v22"), "^/run/fnm/123 -> ~/fnm/default", "~/fnm/default -> v22"), "PATH=^/run/fnm/123/bin",
			[]string{
				"read ~/fnm/v22/bin", "read ~/fnm/v22/include/node", "read ~/fnm/v22/lib/node_modules",
				"link ~/fnm/default ~/fnm/v22", "link ^/run/fnm/123 ~/fnm/v22",
			},
		},
		{
			"asdf",
			append(node("~/.asdf/installs/nodejs/22"), "~/.asdf/shims/", "~/.tool-versions"), "PATH=~/.asdf/shims",
			[]string{"read ~/.asdf", "read ~/.tool-versions", "hide ~/.asdf/installs/nodejs/22/etc/npmrc", "ASDF_DATA_DIR=~/.asdf"},
		},
		{
			"a hosted tool cache",
			node("^/cache/node/22/x64"), "PATH=^/cache/node/22/x64/bin RUNNER_TOOL_CACHE=^/cache",
			[]string{"read ^/cache", "hide ^/cache/node/22/x64/etc/npmrc"},
		},
		{
			"Go under home, and GOPATH's programs",
			[]string{"~/sdk/go/bin/go", "~/sdk/go/pkg/tool/", "~/sdk/go/src/runtime/", "~/go/bin/", "~/go/pkg/mod/", "~/go/src/"},
			"PATH=~/sdk/go/bin:~/go/bin GOPATH=~/go", []string{"read ~/go/bin", "read ~/sdk/go"},
		},
		{
			"JAVA_HOME, and a variable that names no toolchain",
			[]string{"~/jdk/bin/java", "~/jdk/release", "~/jdk/lib/jvm.cfg", "~/private/bin/"}, "JAVA_HOME=~/jdk GOROOT=~/private",
			[]string{"read ~/jdk", "JAVA_HOME=~/jdk"},
		},
		{
			"conda",
			[]string{"~/conda/condabin/", "~/conda/conda-meta/history", "~/conda/.condarc"}, "PATH=~/conda/condabin",
			[]string{"read ~/conda", "hide ~/conda/.condarc"},
		},
		{
			"Homebrew, without its databases",
			[]string{"^/brew/bin/brew", "^/brew/Cellar/", "^/brew/var/postgres/"}, "PATH=^/brew/bin",
			[]string{"read ^/brew/Cellar", "read ^/brew/bin"},
		},
		{
			"a virtualenv made in a project's root, with a part that leads away",
			[]string{
				"~/app/pyvenv.cfg", "~/app/.env", "~/app/lib/", "~/app/lib64 -> lib", "~/app/include -> ~/private", "~/private/",
				"~/app/bin/python -> ~/py/bin/python3", "~/py/bin/python3", "~/py/lib/pkgconfig/python3.pc",
			},
			"PATH=~/app/bin",
			[]string{"read ~/app/bin", "read ~/app/lib", "read ~/app/pyvenv.cfg", "read ~/py/bin", "read ~/py/lib", "link ~/app/lib64 ~/app/lib"},
		},
		{
			"~/.local/bin with uv, npm, pip and a stray link",
			[]string{
				"~/.local/bin/ruff -> ../share/uv/tools/ruff/bin/ruff", "~/.local/share/uv/tools/ruff/bin/ruff", "~/.local/share/uv/credentials/",
				"~/.local/bin/tsc -> ../lib/node_modules/ts/bin/tsc", "~/.local/lib/node_modules/ts/bin/tsc",
				"~/.local/lib/python3.12/", "~/.local/bin/mine -> ~/private/bin/mine", "~/private/bin/mine",
			},
			"PATH=~/.local/bin",
			[]string{"read ~/.local/bin", "read ~/.local/lib/node_modules", "read ~/.local/lib/python3.12", "read ~/.local/share/uv/tools", "PYTHONUSERBASE=~/.local"},
		},
		{
			"the host's own CA files",
			[]string{"~/corp.pem", "~/work/ca.pem"}, "NODE_EXTRA_CA_CERTS=~/corp.pem SSL_CERT_FILE=~/work/ca.pem CURL_CA_BUNDLE=~",
			[]string{"read ~/corp.pem", "NODE_EXTRA_CA_CERTS=~/corp.pem"},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			m := newMachine(t, test.files...)
			for entry := range strings.FieldsSeq(test.env) {
				name, value, _ := strings.Cut(entry, "=")
				m.env[name] = value
			}
			if diff := cmp.Diff(slices.Sorted(slices.Values(test.want)), m.discover()); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestDiscoverWithALinkedHome(t *testing.T) {
	m := newMachine(t, "^/me -> home", "~/.pyenv/shims/", "~/.ssh/")
	m.Home, m.env["PATH"] = m.abs("^/me"), "^/me:^/me/.ssh:^/me/.pyenv/shims"
	want := []string{"PYENV_ROOT=~/.pyenv", "link ^/me ~", "read ~/.pyenv"}
	if diff := cmp.Diff(want, m.discover()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// discover gives the grants as sorted lines.
func (m *machine) discover() (lines []string) {
	g := Discover(m.Host)
	for _, path := range g.Read {
		lines = append(lines, m.short("read "+path))
	}
	for _, path := range g.Hide {
		lines = append(lines, m.short("hide "+path))
	}
	for _, link := range g.Links {
		lines = append(lines, m.short("link "+link.Path+" "+link.Target))
	}
	for name, value := range g.Env {
		lines = append(lines, m.short(name+"="+value))
	}
	slices.Sort(lines)
	return lines
}

func BenchmarkDiscover(b *testing.B) {
	h := realHost(b)
	for b.Loop() {
		Discover(h)
	}
}
