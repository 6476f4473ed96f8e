package e2e

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// gitHelpers are shell functions for the host's scripts and the sandbox's.
const gitHelpers = `
repo() { git init -q -b main "$1" && git -C "$1" commit -q --allow-empty -m first; }
save() { git add -A && git commit -qm save; }
submodule() { git -c protocol.file.allow=always submodule -q add "$@"; }
`

// gitHost runs a script on the host, for a user who has told git their name.
func gitHost(c *Case, script string) Result {
	c.Helper()
	if !c.Exists("~/.gitconfig") {
		c.Write("~/.gitconfig", "[user]\nname = Tess Ter\nemail = tess@example.test\n")
	}
	return c.Host(gitHelpers + script)
}

// checks starts a script in which each step must succeed, or fail for the reason given.
const checks = gitHelpers + `set -e; export LC_ALL=C
denied() {
	why=$1; shift
	if out=$( (eval "$*") 2>&1 ); then echo "not denied: $*" >&2; exit 1; fi
	case $out in *"$why"*) ;; *) echo "$*: want $why, got $out" >&2; exit 1; esac
}
frozen() { denied 'Read-only file system' "$@"; }
busy() { denied 'Device or resource busy' "$@"; }
absent() { denied 'No such file' "$@"; }
is() { [ "$1" = "$2" ] || { echo "got '$1', want '$2'" >&2; exit 1; }; }
blank() { for f; do test -f "$f" || is "$f" "a file"; is "$f:$(cat "$f")" "$f:"; done; }
`

func TestPlantedSecretsAreUnreadable(t *testing.T) {
	EachUser(t, func(c *Case) {
		private := []string{"~/.ssh/id_ed25519", "~/.aws/credentials", "~/.cargo/credentials.toml", "~/.config/newtool/token"}
		for _, path := range private {
			c.Write(path, "PLANTED\n")
		}
		c.Setenv("DEPLOY_KEY", "PLANTED")
		c.Setenv("PATH", c.Mkdir("~/.cargo/bin")+":/usr/bin:/bin")
		c.Write("~/.cargo/bin/tool", "#!/bin/sh\necho tool\n")
		gitHost(c, `repo .; echo fund=false > .npmrc; echo A=1 > .env.example; printf 'links\nnode_modules\n.env\n' > .gitignore; save
			mkdir -p pkg/a links node_modules; echo PLANTED > pkg/a/.env; echo //r.test/:_authToken=PLANTED >> .npmrc
			git remote add origin https://x:PLANTED@git.test/a; git config http.https://git.test/.extraheader 'AUTHORIZATION: basic PLANTED'
			git config -f ~/checkout.config http.extraheader PLANTED; git config "includeIf.gitdir:$PWD/.git.path" ~/checkout.config
			ln ~/.ssh/id_ed25519 ~/.aws/credentials ~/.config/newtool/token pkg/a/.env .npmrc .git/config links
			ln ~/.cargo/credentials.toml node_modules; ln -s ~/.ssh/id_ed25519 links/soft
			mkdir locked; echo PLANTED > locked/.env; chmod 300 locked`)
		// Whatever a profile shows, nothing in these places may hold the secret.
		const search = `chmod 700 locked 2>/dev/null || true
			is "$(tool)" tool; is "$(cat .env.example)" A=1; is "$(cat .npmrc)" fund=false
			is "$(git remote get-url origin)" https://git.test/a; is "$(git status --porcelain)" ""
			blank pkg/a/.env links/id_ed25519 links/credentials links/token links/.env node_modules/credentials.toml
			git config --list; env; cat links/* /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null || true
			grep -rs 'PLANTE[D]' . /run /tmp $REAL/.ssh $REAL/.aws $REAL/.cargo $REAL/checkout.config || true
			`
		strict := checks + search
		for _, path := range private {
			strict += "absent cat " + c.Path(path) + "\n"
		}
		c.Sh(strict, "--env", "REAL="+c.Home).OK().Quiet().Lacks("PLANTED")
		c.Write("~/notes", "shown")
		c.Sh(checks+search+`is "$(cat $REAL/notes)" shown`, "--env", "REAL="+c.Home, "--profile", "restrictive-proxied").OK().Quiet().Lacks("PLANTED")
		c.Sh("cat pkg/a/.env $REAL/.aws/credentials; echo $DEPLOY_KEY", "--env", "REAL="+c.Home,
			"--read", "pkg/a/.env", "--read", c.Path("~/.aws"), "--env", "DEPLOY_KEY").OK().Out(strings.Repeat("PLANTED\n", 3))
	})
}

func TestRootCannotReadRootOnlyFiles(t *testing.T) {
	EachUser(t, func(c *Case) {
		if !c.IsRoot() {
			return // the kernel refuses anyone else
		}
		secret, public := "/etc/"+c.Domain("secret"), "/etc/"+c.Domain("public")
		c.Must(os.WriteFile(secret, []byte("PLANTED"), 0o600))
		c.Write(public, "shown")
		c.Sh(checks + "blank " + secret + "; cat " + public).OK().Out("shown")
	})
}

func TestSavingAMaskedFileStopsTheRun(t *testing.T) {
	Each(t, func(c *Case) {
		c.Write("pkg/.env", "PLANTED\n")
		p := c.Script(`echo ready; read go; cat pkg/.env; echo "still running"; read go; cat pkg/.env`).Start().Await("ready")
		c.Host("echo PLANTED >> pkg/.env; echo other > pkg/new; mv pkg/new pkg/other")
		p.Send("\n").Await("still running")
		c.Host("echo PLANTED > pkg/new; mv pkg/new pkg/.env")
		p.Await("sbx: error").Wait().Refused("pkg/.env", "replaced").Lacks("PLANTED")
	})
}

func TestMovingASecretsFolderDoesNotRevealIt(t *testing.T) {
	Each(t, func(c *Case) {
		c.Host(`mkdir -p pkg/a free linked; echo PLANTED | tee pkg/a/.env real; ln -s ../real linked/.env; touch pkg/a/code`)
		c.Sh(checks + `mv free moved; mv pkg/a/code moved; ln moved/code pkg/a/code
			busy mv pkg node_modules; busy mv pkg/a pkg/b; busy mv pkg/a/.env shown; busy rm pkg/a/.env
			denied cross-device ln pkg/a/.env shown; frozen 'echo x > pkg/a/.env'
			blank pkg/a/.env real linked/.env; mv linked node_modules
			touch pkg/pyvenv.cfg pkg/CACHEDIR.TAG; git init -q pkg/a; git -C pkg/a add -f .env; chmod 100 pkg`).OK().Lacks("PLANTED")
		c.Sh(checks+`chmod 700 pkg; blank real pkg/a/.env; cat pkg/a/code; false`).Exit(1).ErrHas("withheld", "pkg/a/.env", "--read").Lacks("PLANTED", "want")
	})
}

// hostSocket serves a greeting on a Unix socket that anyone may connect to, and counts the requests.
func hostSocket(c *Case, path string, requests *atomic.Int32) string {
	c.Helper()
	path = c.Path(path)
	c.Mkdir(filepath.Dir(path))
	listener, err := net.Listen("unix", path)
	c.Must(err)
	c.Must(os.Chmod(path, 0o777))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = w.Write([]byte("hello\n"))
	})}
	go func() { _ = server.Serve(listener) }()
	c.Cleanup(func() { _ = server.Close() })
	return path
}

func TestHostSocketsAreUnreachable(t *testing.T) {
	Each(t, func(c *Case) {
		var requests atomic.Int32
		var sockets []string
		for _, path := range []string{"~/agent.sock", "app.sock", "node_modules/app.sock", "/run/" + c.Domain("s"), "/var/tmp/" + c.Domain("s")} {
			sockets = append(sockets, hostSocket(c, path, &requests))
		}
		script := `for s in ` + strings.Join(sockets, " ") + `; do curl -s --noproxy '*' --unix-socket $s http://socket.test/ || echo "status $?"; done`
		c.Host(script).Out(strings.Repeat("hello\n", len(sockets)))
		const cannotConnect = "status 7\n"
		for _, level := range []string{"strict", "restrictive", "permissive"} {
			for _, network := range []string{"-proxied", "-open"} {
				c.Sh(script, "--profile", level+network).OK().Out(strings.Repeat(cannotConnect, len(sockets)))
			}
		}
		c.Sh(script, "--socket", sockets[0], "--socket", sockets[1], "--socket", sockets[3]).OK().
			Out("hello\nhello\n"+cannotConnect+"hello\n"+cannotConnect).
			Check(int(requests.Load()) == len(sockets)+3, "no other request, but there were %d in all", requests.Load())
	})
}

func TestSocketThatGoesDuringTheStartIsNoFailure(t *testing.T) {
	Native(t, func(c *Case) {
		// This bwrap removes the socket after sbx has planned to mask it.
		socket := hostSocket(c, "~/brief.sock", new(atomic.Int32))
		c.Write("~/bin/bwrap", "#!/bin/sh\ncase \"$*\" in *brief.sock*) /bin/rm "+socket+"; esac\nexec /usr/bin/bwrap \"$@\"\n")
		c.Setenv("PATH", c.Path("~/bin")+":/usr/bin:/bin")
		c.Script("cat >> log", "--profile", "restrictive-proxied").Input("once\n").Run().OK().Quiet().
			Check(!c.Exists(socket) && c.Read("log") == "once\n", "the socket gone, and the command run once")
	})
}

func TestRootCannotChangeKernelSettings(t *testing.T) {
	EachUser(t, func(c *Case) {
		c.Sh(`cd /proc/sys; find kernel/core_pattern vm/overcommit_memory -readable ! -writable`).OK().
			Out("kernel/core_pattern\nvm/overcommit_memory\n")
	})
}

func TestClosingAFolderDoesNotRevealItsCredentials(t *testing.T) {
	Once(t, func(c *Case) {
		c.Write("~/.cargo/credentials.toml", "PLANTED")
		cargo := c.Path("~/.cargo")
		c.Sh("chmod 0 "+cargo, "--write", cargo)
		read := "chmod 700 " + cargo + "; cat " + cargo + "/credentials.toml"
		c.Sh(read, "--write", cargo).Refused("credentials", cargo).Lacks("PLANTED")
		c.Host("chmod 700 " + cargo)
		c.Sh(read, "--write", cargo).OK().Out("")
	})
}

func TestSecretServedThroughAPipeIsHidden(t *testing.T) {
	Each(t, func(c *Case) {
		c.Host("mkfifo .env plain")
		c.Sh(checks + "test -p plain; blank .env").OK()
	})
}

func TestCommitsRecordNoMask(t *testing.T) {
	Each(t, func(c *Case) {
		c.Write("~/.config/git/ignore", "*.swp")
		gitHost(c, `repo .; mkdir 'a [b]'; echo A=1 | tee 'a [b]/.env' notes code; save
			echo PLANTED | tee -a 'a [b]/.env' notes .env.local code.swp`)
		c.Sh(checks+`echo more >> code; git commit -qam edit; touch new; save
			is "$(git status --porcelain)" ""; is "$(git archive HEAD notes | tar xO)" A=1
			cd /tmp; repo other; cd other; touch notes a.swp; is "$(git status --porcelain)" "?? notes"`,
			"--write", ".git", "--hide", "notes").OK().Quiet().Lacks("PLANTED")
		c.Host(`git diff --name-only HEAD~2 HEAD; git status --porcelain`).Out("code\nnew\n M \"a [b]/.env\"\n M notes\n?? .env.local\n")
	})
}

func TestBreakingABareRepositoryDoesNotRevealItsToken(t *testing.T) {
	Each(t, func(c *Case) {
		gitHost(c, `repo .; git init -q --bare b.git; git -C b.git config http.extraheader PLANTED`)
		c.Sh(checks+`git push -q b.git main; busy rm b.git/HEAD; rm -r b.git/objects b.git/refs`, "--write", "b.git").OK()
		c.Sh("cat b.git/config").OK().OutHas("bare = true").Lacks("PLANTED")
	})
}

func TestRemovingALinkDoesNotRevealWhatItHides(t *testing.T) {
	Once(t, func(c *Case) {
		c.Host("mkdir real; echo PLANTED > real/key; ln -s real conf")
		for range 2 {
			c.Sh(checks+"blank real/key; rm conf", "--hide", "conf/key").OK().Quiet()
		}
	})
}
