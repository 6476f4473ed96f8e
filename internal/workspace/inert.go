package workspace

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
)

// isInert reports whether a setting can make git neither run a program, nor
// read other configuration, nor contact a server unasked.
func isInert(s setting) bool {
	key := s.section + "." + s.name
	if s.subsection != "" {
		key = s.section + ".*." + s.name
	}
	switch key {
	case "core.repositoryformatversion":
		return s.value == "0" || s.value == "1"
	case "remote.*.url", "remote.*.pushurl", "submodule.*.url", "branch.*.remote", "branch.*.pushremote":
		return isPlainURL(s.value)
	case "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase", "core.precomposeunicode",
		"core.symlinks", "core.autocrlf", "core.eol", "core.safecrlf", "core.longpaths", "core.quotepath",
		"core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse", "index.version",
		"extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig", "extensions.relativeworktrees",
		"user.name", "user.email", "init.defaultbranch", "commit.gpgsign", "tag.gpgsign",
		"remote.*.fetch", "remote.*.tagopt", "remote.*.mirror", "remote.*.prune",
		"branch.*.merge", "branch.*.rebase", "branch.*.description",
		"submodule.active", "submodule.*.active", "lfs.repositoryformatversion",
		"pull.rebase", "pull.ff", "push.default", "push.autosetupremote", "fetch.prune",
		"gc.auto", "maintenance.auto", "protocol.version":
		return true
	}
	return s.section == "advice" || s.section == "color"
}

// isPlainURL refuses what selects a remote helper or could pass for an option.
func isPlainURL(url string) bool {
	scheme, rest, hasScheme := strings.Cut(url, "://")
	if !hasScheme {
		return !strings.Contains(url, "::") && !strings.HasPrefix(url, "-")
	}
	switch scheme {
	case "https", "http", "ssh", "git", "file":
		return !strings.HasPrefix(rest, "-")
	}
	return false
}

// instructions returns the digest of each file that would make a later git
// command run a program, or touch a file of the writer's choice.
func instructions(gitDir string) map[string]string {
	digests := map[string]string{}
	check := func(name string, runs func(line string) bool) {
		path := filepath.Join(gitDir, name)
		text, err := readSmall(path)
		suspect := err != nil && !isAbsent(err)
		for line := range strings.Lines(text) {
			suspect = suspect || runs(strings.TrimSpace(line))
		}
		if suspect {
			digests[path] = fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
		}
	}
	check("rebase-merge/git-rebase-todo", func(line string) bool { return strings.HasPrefix(line, "x") || strings.HasPrefix(line, "exec") })
	// Git runs "git-merge-STRATEGY", which a slash turns into a path in the work tree.
	for _, name := range []string{"rebase-merge/strategy", "sequencer/opts"} {
		check(name, func(line string) bool { return strings.ContainsAny(line, `/\`) })
	}
	// The next commit copies the files named here, a secret too, into git's directory.
	check("MERGE_RR", func(string) bool { return true })
	return digests
}
