// Package workspace decides what a command may not read or change in the tree
// that it works in, and afterwards sets aside whatever it planted there.
//
// The tree is untrusted, since an earlier run controlled it. So the package
// never runs git, bounds every read, and takes no grant from a link or pointer.
package workspace

// Options describes one run. All paths are absolute.
type Options struct {
	Root        string   // the workspace, canonical
	Home        string   // the caller's real home directory
	Read, Write []string // the user's explicit paths, canonical; they need not exist
	Hide        []string // the paths that the user hides, as named
	ReadHost    bool     // the command can read the rest of the host
	State       string   // sbx's state directory, which the caller hides
	KeptHome    string   // the sandbox's own home, if it lasts; among Write
	Protect     []string // sbx's own files
	Credentials []string // known credential files and folders
}

// Survey is what Scan found.
type Survey struct {
	// Entries is sorted by path. The user's explicit paths are already taken
	// into account, so an entry outranks one of them at the same path.
	Entries []Entry
	// Enclosing is the work tree around a workspace that has no .git of its own.
	Enclosing string
	Baseline  Baseline
	Git       Git
}

// Git is what git in the sandbox needs to be told.
type Git struct {
	Dirs   map[string]string // each work tree's git directory
	Ignore string            // the patterns that the user ignores in every repository
}

// Entry is a rule for one path and all that is below it.
type Entry struct {
	Path    string // canonical, exists, never a symbolic link
	Kind    Kind
	Content []byte // for Redacted
	Why     string // a noun phrase, such as "git hooks"
}

// Kind is what an Entry does. ReadOnly, Hidden and Redacted only take away:
// they must not reveal a path that another rule hides.
type Kind int

// The kinds of Entry.
const (
	ReadOnly    Kind = iota // cannot be changed, renamed or removed
	Hidden                  // a file, folder or socket that cannot be reached
	Redacted                // a read-only file that reads as Content
	GitReadable             // grants reading the workspace's git directory
	GitWritable             // grants writing it too
)

// SetAside reports something that Sweep renamed.
type SetAside struct {
	Path, MovedTo string
	Flag          string // the flag that would have left it alone, such as "--write .envrc"
	Why           string // a noun phrase, such as "git hooks"
}

const (
	whyProtected = "a file that host tools obey"
	whyOwn       = "sbx's own file"
	whyGitDir    = "git's directory"
	whyGitFile   = "a git control file"
	whyGitConfig = "git configuration"
	whyHooks     = "git hooks"
	whySecret    = "a secret that git does not track"
	whyTokens    = "holds credentials"
	whyHomeLink  = "a hard link to a private file"
	whySocket    = "a host socket"
	whyUnlisted  = "a folder that cannot be searched"
)
