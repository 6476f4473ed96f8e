package workspace

import (
	"crypto/rand"
	"slices"
	"strings"
	"unicode"
)

// protectedNames make a host tool run code without being asked.
var protectedNames = []string{
	".gitmodules", ".gitconfig",
	".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".profile",
	".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout",
	".envrc", ".vscode", ".idea", ".mcp.json", ".ripgreprc",
	".husky", ".pre-commit-config.yaml", ".lefthook", ".lefthook-local",
	"lefthook.yml", "lefthook.yaml", "lefthook.toml", "lefthook.json",
	".lefthook.yml", ".lefthook.yaml", ".lefthook.toml", ".lefthook.json",
	"lefthook-local.yml", "lefthook-local.yaml", "lefthook-local.toml", "lefthook-local.json",
	".lefthook-local.yml", ".lefthook-local.yaml", ".lefthook-local.toml", ".lefthook-local.json",
	".claude", ".codex", ".gemini", ".agents", ".cursor",
}

// ProtectedNames lists the names, other than .git, that are read-only wherever
// they exist and are set aside when they appear at the workspace's root.
func ProtectedNames() []string { return slices.Clone(protectedNames) }

// SecretPatterns describes the names of isSecret for filepath.Match. It takes
// in .envrc, which is a protected name instead.
func SecretPatterns() []string { return append([]string{".env*"}, secretNames...) }

var secretNames = []string{".netrc", ".npmrc", ".pypirc", ".git-credentials"}

// The predicates below take folded names.

func isProtected(name string) bool { return slices.Contains(protectedNames, name) }

func isSecret(name string) bool {
	name = originalName(name)
	return slices.Contains(secretNames, name) || strings.HasPrefix(name, ".env") && name != ".envrc"
}

// isDependencyFolder goes by the name alone: a marker file would let the
// command switch the walk off for a folder that holds a secret.
func isDependencyFolder(name string) bool {
	switch name {
	case "node_modules", "bower_components", ".pnpm-store", ".venv", "site-packages", ".tox", ".nox":
		return true
	}
	return false
}

// fold spells a name as the most forgiving file system compares it: without
// letter case or invisible characters. It applies on every system, because
// Linux mounts such file systems too.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
}

// asideMark is a stored format: later runs recognise set-aside files by it.
const asideMark = ".sbx-aside-"

// asideName is random so that the command cannot prepare for it, with a link
// or an index entry, and so that a rename never lands on an existing file.
func asideName(name string) string {
	const longest = 200
	if len(name) > longest {
		name = strings.ToValidUTF8(name[:longest], "")
	}
	return name + asideMark + strings.ToLower(rand.Text()[:10])
}

func originalName(name string) string {
	original, _, _ := strings.Cut(name, asideMark)
	return original
}
