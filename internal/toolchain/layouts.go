package toolchain

// manager is a version or tool manager that keeps everything below one root.
// It is in use when a PATH entry, or a link in one, leads below that root.
type manager struct {
	roots []string // where it may be, in the notation of Host.expand
	// variable names the root inside, where HOME is elsewhere. It is empty for
	// managers that should install into the sandbox's own home.
	variable string
	parts    []string // what to grant of the root; all of it if empty
	files    []string // what it needs from outside the root
	pass     []string // variables that choose a version
	command  string   // it is also in use when this is on PATH
}

var managers = []manager{
	{roots: []string{"$RUSTUP_HOME", "~/.rustup"}, variable: "RUSTUP_HOME", pass: []string{"RUSTUP_TOOLCHAIN"}, command: "rustup"},
	{roots: []string{"$PYENV_ROOT", "~/.pyenv"}, variable: "PYENV_ROOT", pass: []string{"PYENV_VERSION"}},
	{roots: []string{"$RBENV_ROOT", "~/.rbenv"}, variable: "RBENV_ROOT", pass: []string{"RBENV_VERSION"}},
	{roots: []string{"$NODENV_ROOT", "~/.nodenv"}, variable: "NODENV_ROOT", pass: []string{"NODENV_VERSION"}},
	{roots: []string{"$GOENV_ROOT", "~/.goenv"}, variable: "GOENV_ROOT", pass: []string{"GOENV_VERSION"}},
	{roots: []string{"$VOLTA_HOME", "~/.volta", "$LOCALAPPDATA/Volta"}, variable: "VOLTA_HOME"},
	{roots: []string{"$ASDF_DATA_DIR", "~/.asdf"}, variable: "ASDF_DATA_DIR", files: []string{"~/.tool-versions"}, pass: []string{"ASDF_DIR"}},
	{roots: []string{"$MISE_DATA_DIR", "$XDG_DATA_HOME/mise", "~/.local/share/mise", "$LOCALAPPDATA/mise"}, variable: "MISE_DATA_DIR", parts: []string{"installs", "shims", "plugins"}},
	{roots: []string{"$SDKMAN_DIR", "~/.sdkman"}, parts: []string{"candidates"}},
	{roots: []string{"$rvm_path", "~/.rvm"}, parts: []string{"rubies", "gems"}, pass: []string{"GEM_PATH"}},
	{roots: []string{"$PIPX_HOME", "$XDG_DATA_HOME/pipx", "~/.local/share/pipx", "~/.local/pipx"}, parts: []string{"venvs", "shared"}},
	{roots: []string{"$XDG_DATA_HOME/uv", "~/.local/share/uv", "$APPDATA/uv"}, parts: []string{"tools", "python"}, command: "uv"},
	{roots: []string{"$BUN_INSTALL", "~/.bun"}, parts: []string{"bin", "install/global"}},
	{roots: []string{"~/.local/share/claude"}, parts: []string{"versions"}},
	{roots: []string{"$RUNNER_TOOL_CACHE", "$AGENT_TOOLSDIRECTORY", "/opt/hostedtoolcache"}},
	{roots: []string{"/nix/store"}},
}

// installation is a tool unpacked below a prefix, the parent of the directory
// that holds its programs. It is known by files that only such a prefix has.
// Granting parts leaves out settings such as etc/npmrc and conf/settings.xml,
// and whatever else shares the prefix.
type installation struct {
	markers []string
	parts   []string // all of the prefix if empty
	follow  string   // a link to the interpreter, which is installed elsewhere
}

var installations = []installation{
	{markers: []string{"pyvenv.cfg"}, parts: []string{"pyvenv.cfg", "lib", "lib64", "Lib", "include"}, follow: "bin/python"},
	{markers: []string{"conda-meta/history"}},
	{markers: []string{"Cellar", "bin/brew"}, parts: []string{"bin", "sbin", "Cellar", "opt", "lib", "libexec", "include", "share", "etc", "Frameworks"}},
	{markers: []string{"pkg/tool", "src/runtime"}},                               // Go
	{markers: []string{"release", "lib/jvm.cfg"}},                                // Java 9 and later
	{markers: []string{"jre/lib/rt.jar"}},                                        // Java 8
	{markers: []string{"lib/node_modules"}, parts: []string{"lib/node_modules"}}, // nvm, fnm, npm's global prefix
	{markers: []string{"include/node"}, parts: []string{"include/node"}},
	{markers: []string{"bin/python3", "lib/pkgconfig/python3.pc"}, parts: []string{"lib", "include"}},
	{markers: []string{"lib/ruby"}, parts: []string{"lib", "include"}},
	{markers: []string{"lib/rustlib"}, parts: []string{"lib", "libexec"}},
	{markers: []string{"bin/m2.conf"}, parts: []string{"lib", "boot", "conf/logging"}}, // Maven
	{markers: []string{"bin/gradle", "lib/plugins"}, parts: []string{"lib"}},
	{markers: []string{"cmd/git.exe"}, parts: []string{"cmd", "bin", "usr", "mingw64", "clangarm64"}}, // Git for Windows
}

// prefixCredentials are settings of one installation that may hold a token.
var prefixCredentials = []string{"etc/npmrc", "pip.conf", "pip.ini", ".condarc", "conda-meta/state"}

// homeVariables name an installation that need not be on PATH.
var homeVariables = []string{"GOROOT", "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"}

// linkFarms are the PATH entries whose links are followed to known layouts.
var linkFarms = []string{"~/.local/bin", "~/bin", "$XDG_BIN_HOME", "$PIPX_BIN_DIR", "/usr/local/bin"}

// systemDirs are visible in every sandbox, so nothing below them needs a grant.
var systemDirs = []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// sharedDirs hold the data of many programs. Neither they nor their ancestors
// are ever granted.
var sharedDirs = []string{
	"~/.local/share", "~/.local/state", "~/.config", "~/.cache", "~/Library/Application Support", "~/Library/Caches",
	"$XDG_DATA_HOME", "$XDG_CONFIG_HOME", "$XDG_STATE_HOME", "$XDG_CACHE_HOME", "$XDG_RUNTIME_DIR",
	"$APPDATA", "$LOCALAPPDATA", "$TMPDIR", "$TEMP",
	"/tmp", "/var/tmp", "/run/user", "/private/tmp", "/private/var", "/root", "/home", "/Users", "/mnt", "/media",
}

// kernelDirs are the sandbox's own, to any depth.
var kernelDirs = []string{"/proc", "/sys", "/dev"}
