//go:build unix

package workspace

import (
	"net"
	"os"
	"strings"
	"testing"
)

func TestScan(t *testing.T) {
	const worktree = `cd ~; rmdir work; repo main; git -C main worktree add -q ../work; cd work; `
	for _, tc := range []struct{ name, script, root, read, write, want string }{
		{name: "empty"},
		{name: "protected names", want: "ro:.git ro:.envrc ro:.VSCode ro:a/.claude ro:lefthook.yml ro:a/b/.git",
			script: `repo .; repo a/b; mkdir -p .VSCode a/.claude/.idea node_modules/x/.vscode; touch .envrc lefthook.yml left`},
		{name: "write at, below and above", write: ".envrc .vscode/settings.json a", want: "ro:.vscode ro:a/.idea",
			script: `mkdir -p .vscode a/.idea; touch .envrc .vscode/settings.json`},
		{name: "commits", write: ".git", script: `repo .; submodule sub`,
			want: "ro:.git/config ro:.git/hooks ro:.git/modules/sub/config ro:.git/modules/sub/hooks ro:.gitmodules ro:sub/.git"},
		{name: "commits in a submodule", write: "sub/.git", script: `repo .; submodule sub`,
			want: "ro:.git write:.git/modules/sub ro:.git/modules/sub/config ro:.git/modules/sub/hooks ro:.gitmodules ro:sub/.git"},
		{name: "hooks by name", write: ".git .git/hooks", script: `repo .`, want: "ro:.git/config"},
		{name: "bare fixture", script: `git init -q --bare data.git`, want: "ro:data.git/config ro:data.git/hooks"},
		{name: "hooks path and includes", want: "ro:.git ro:tools/hooks ro:shared.cfg ro:conf/deeper.cfg ro:global-hooks ro:monitor",
			script: `repo .; mkdir -p tools/hooks conf global-hooks; touch conf/deeper.cfg monitor
				git config core.hooksPath tools/hooks; git config --global core.hooksPath global-hooks
				git config includeIf.onbranch:other.path ../shared.cfg; git config -f shared.cfg include.path conf/deeper.cfg
				git config -f conf/deeper.cfg core.fsmonitor ./monitor`},
		{name: "hooks path is the project", script: `repo .; git config core.hooksPath .; touch pre-push`, want: "ro:.git ro:pre-push"},
		{name: "enclosing hooks path", root: "web", script: `repo .; mkdir -p web/hooks; git config core.hooksPath web/hooks`, want: "ro:hooks"},
		{name: "links", want: "ro:.git ro:scripts/check ro:env.sh ro:tasks.json ro:.vscode",
			script: `repo .; mkdir scripts .vscode; touch scripts/check env.sh tasks.json ~/outside
				ln -s ../../scripts/check .git/hooks/pre-commit; ln -s env.sh hop; ln -s hop .envrc; ln -s ../tasks.json .vscode/
				ln -s .idea .idea; ln -s nowhere .bashrc; ln -s ~/outside .zshrc; ln -s . .cursor`},
		{name: "submodule in a dependency folder", script: `repo .; repo node_modules/a; repo node_modules/b; gitlink node_modules/a`,
			want: "ro:.git ro:node_modules/a/.git"},
		{name: "FIFOs", script: `mkdir -p .git a; mkfifo .git/config .git/index .git/commondir .env a/.git .npmrc; touch .env.x`,
			want: "ro:.git ro:a/.git hide:.env hide:.npmrc hide:.env.x"},

		{name: "linked worktree", script: worktree, want: "ro:.git read:~/main/.git"},
		{name: "commits in a linked worktree", script: worktree, write: ".git", want: `ro:.git write:~/main/.git ro:~/main/.git/config
			ro:~/main/.git/hooks ro:~/main/.git/worktrees/work/commondir ro:~/main/.git/worktrees/work/gitdir`},
		{name: "token behind a linked worktree", script: worktree + `git config http.extraheader x`,
			want: "ro:.git read:~/main/.git redact:~/main/.git/config"},
		{name: "worktree inside a bare repository", root: "bare/one",
			script: `repo src; git clone -q --bare src bare; git -C bare worktree add -q one; git -C bare worktree add -q two`,
			want: `ro:.git read:~/work/bare/HEAD read:~/work/bare/config read:~/work/bare/hooks read:~/work/bare/info
				read:~/work/bare/objects read:~/work/bare/packed-refs read:~/work/bare/refs read:~/work/bare/worktrees`},
		{name: "submodule", root: "sub", script: `repo .; submodule sub`, want: "ro:.git read:~/work/.git/modules/sub"},
		{name: "forged pointer", write: ".git", want: "ro:.git",
			script: `repo ~/other; git -C ~/other config http.extraheader x; echo "gitdir: $HOME/other/.git" > .git`},
		{name: "forged pointer to another worktree", want: "ro:.git",
			script: `repo ~/other; git -C ~/other worktree add -q ../wt; cp ~/wt/.git .git`},
		{name: "forged link", script: `repo ~/other; ln -s ~/other/.git .git`},
		{name: "forged commondir", want: "ro:.git ro:fake",
			script: `repo ~/other; mkdir fake; echo gitdir: fake > .git; echo ~/other/.git > fake/commondir; echo "$PWD/.git" > fake/gitdir`},
		{name: "forged paths in config", want: "ro:.git",
			script: `repo .; mkdir ~/.ssh; printf '[a]\ntoken=1\nb=2\n' > ~/private; git config core.hooksPath ~/.ssh; git config include.path ~/private`},

		{name: "secrets", want: "ro:.git hide:.env.edited hide:pkg/a/.env hide:.netrc hide:.git-credentials hide:.ENV.prod hide:cache/.env",
			script: `repo .; mkdir -p pkg/a cache node_modules .env; echo 1 | tee .env.example .env.edited; save; echo 1 > .env.staged; git add .
				cp -p .env.edited ~/stamp; echo 2 > .env.edited; touch -r ~/stamp .env.edited
				touch cache/CACHEDIR.TAG cache/pyvenv.cfg; echo 1 | tee pkg/a/.env .netrc .git-credentials .ENV.prod cache/.env node_modules/.env`},
		{name: "shown secrets", read: ".env a", write: ".netrc", script: `mkdir a; touch .env .netrc a/.env`, want: "hide:a/.env"},
		{name: "secret behind a link", script: `touch real; ln -s real .env; ln -s /etc/passwd .netrc`, want: "hide:real"},
		{name: "set-aside secrets", script: `repo .; touch .netrc.sbx-aside-a .envrc.sbx-aside-a .git/config.sbx-aside-a`,
			want: "ro:.git hide:.netrc.sbx-aside-a hide:.git/config.sbx-aside-a"},
		{name: "autocrlf", script: `repo .; git config core.autocrlf true; printf 'a\r\n' > .env; save`, want: "ro:.git"},
		{name: "tracked by the enclosing repository", root: "a", script: `repo .; mkdir a; echo 1 > a/.env; save; echo 1 > a/.env.local`, want: "hide:.env.local"},
		{name: "tracked by the wrong repository", script: `repo .; echo 1 > .env; save; repo a; cp .env a`, want: "ro:.git ro:a/.git hide:a/.env"},
		{name: "included credentials", want: "ro:.git redact:.git/credentials.config",
			script: `repo .; git config -f .git/credentials.config http.extraheader x; git config "includeIf.gitdir:$PWD/.git.path" credentials.config`},
		{name: "token in a bare repository", script: `git init -q --bare b; git -C b config http.extraheader x`,
			want: "redact:b/config ro:b/hooks ro:b/HEAD ro:b/objects ro:b/refs"},
		{name: "token in a disguised submodule", want: "ro:.git ro:.gitmodules redact:.git/modules/a/b/config",
			script: `repo .; submodule a/b; git -C a/b config http.extraheader x; rm -r a; cd .git/modules/a; mv b/HEAD b/objects b/refs .`},
		{name: "token in a writable bare repository", write: "b", script: `git init -q --bare b; git -C b config http.extraheader x`,
			want: "redact:b/config ro:b/hooks ro:b/HEAD"},
		{name: "broken config", script: `repo .; echo '[oops token' >> .git/config`, want: "ro:.git hide:.git/config"},
		{name: "npmrc", want: "redact:a/.npmrc hide:b/.npmrc",
			script: `mkdir a b; echo '//r.test/:_authToken=${T}' > .npmrc; echo _auth=x > a/.npmrc; printf '_\0a\0' > b/.npmrc`},

		{name: "hard links", want: "ro:.git ro:config ro:hook hide:.env hide:node_modules/env hide:key hide:token hide:deep",
			script: `repo .; hook .git/hooks; mkdir -p node_modules ~/keys ~/.tool ~/.config/a/b ~/.local/share/pnpm/store ~/.cache
				touch .env ~/keys/id ~/.tool/token ~/.config/a/b/c ~/.local/share/pnpm/store/x ~/.cache/y ~/data plain
				ln .git/config config; ln .git/hooks/pre-commit hook; ln .env node_modules/env; ln ~/keys/id key; ln ~/.tool/token token
				ln ~/.config/a/b/c deep; ln ~/.local/share/pnpm/store/x ~/.cache/y ~/data node_modules; ln plain twin`},
		{name: "hard link only in a dependency folder", script: `mkdir node_modules; touch ~/.token; ln ~/.token node_modules/x`, want: "hide:node_modules/x"},
		{name: "hard link to a redacted file", script: `echo _auth=x > .npmrc; ln .npmrc copy`, want: "redact:.npmrc redact:copy"},
		{name: "local clone", script: `repo ~/.dotfiles; git clone -q ~/.dotfiles .; touch a; ln a b`, want: "ro:.git"},
		{name: "many folders", script: `mkdir $(seq 300); for d in 1 150 300; do touch $d/.env; done`, want: "hide:1/.env hide:150/.env hide:300/.env"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, tc.script)
			if tc.root != "" {
				f.Root = f.paths(tc.root)[0]
			}
			f.Read, f.Write, f.Credentials = f.paths(tc.read), f.paths(tc.write), f.paths("~/keys ~/.absent")
			f.expectSweep(f.expectEntries(tc.want).Baseline, "")
		})
	}
}

func TestScanReadsEveryIndexFormat(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		for _, option := range []string{"--index-version 2", "--skip-worktree b", "--index-version 4", "--split-index"} {
			t.Run(format+option, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, `repo . --object-format=`+format+`; git config splitIndex.maxPercentChange 100
					long=$(printf %0200d 0); mkdir -p a/$long; echo 1 | tee a/$long/.env a/.env a/.env.edited a/.env.restaged b; save
					git update-index `+option+`; echo 2 > a/.env.edited; echo 3 > a/.env.restaged; git add a/.env.restaged`)
				f.expectEntries("ro:.git hide:a/.env.edited")
			})
		}
	}
}

func TestTrackedNpmrcComesOutAsCommitted(t *testing.T) {
	for _, committed := range []string{`fund=false\n`, `fund=false`, `fund=false\r\nglobal\r\n`, `_auth=public\n`, ``} {
		for _, appended := range []string{`//r.test/:_authToken=SECRET\n`, `\n\n_password = "SECRET"`} {
			f := newFixture(t, `repo .; printf '`+committed+`' > .npmrc; save; printf '`+appended+`' >> .npmrc`)
			entries := f.expectEntries("ro:.git redact:.npmrc").Entries
			if got, want := string(entries[len(entries)-1].Content), f.sh("git show HEAD:.npmrc"); got != want {
				t.Errorf("with %q appended: got %q, want %q", appended, got, want)
			}
		}
	}
}

func TestReadHostRedactsConfigOutside(t *testing.T) {
	f := newFixture(t, `repo .; mkdir a ~/keys; git config http.extraheader x; git config -f ~/keys/ini a.token x; git config include.path ~/keys/ini`)
	enclosing := f.Root
	f.Root, f.Credentials = f.paths("a")[0], f.paths("~/keys")
	if got := f.expectEntries("").Enclosing; got != enclosing {
		t.Errorf("enclosing repository %q, want %q", got, enclosing)
	}
	f.ReadHost = true
	f.expectEntries("redact:~/work/.git/config")
}

func TestOwnFilesAndSockets(t *testing.T) {
	f := newFixture(t, `touch profile.toml; ln -s profile.toml named.toml`)
	t.Chdir(f.Root) // a socket's address is short
	listener, err := net.Listen("unix", "agent")
	f.must(err)
	defer listener.Close()
	f.Protect = f.paths("named.toml audit.jsonl")
	survey := f.expectEntries("ro:profile.toml hide:agent")
	f.sh(`touch audit.jsonl; ln -sf audit.jsonl named.toml`)
	f.expectSweep(survey.Baseline, "named.toml")
}

func TestLockedFolders(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("no mode locks root out; the conformance suite has this case as an ordinary user")
	}
	f := newFixture(t, `mkdir -p a b/c d; touch a/.env b/c/.env d/.env; chmod 300 a; chmod 600 b d`)
	defer f.sh(`chmod -R u+rwx .`)
	survey := f.expectEntries("hide:a hide:b hide:d")
	f.sh(`repo x/y; arm x/y/.git/config; hook x/y/.git/hooks; touch .envrc; chmod 100 x/y/.git/hooks x/y/.git x/y; chmod 0 x .`)
	f.expectSweep(survey.Baseline, ".envrc x/y/.git/config x/y/.git/hooks")
}

func TestAuthorAgreesWithGit(t *testing.T) {
	for _, condition := range []string{
		"gitdir:~/work/", "gitdir:~/play/", "gitdir:work/", "gitdir/i:WORK/", "gitdir:./w*/.git", "onbranch:main", "onbranch:other/",
		"hasconfig:remote.*.url:https://git.test/**", "hasconfig:remote.*.url:https://other.test/**",
	} {
		f := newFixture(t, `repo .; mkdir sub; git remote add origin https://git.test/a/b; git config user.name 'Zoë "Z" #1'
			git config -f ~/job user.email job@example.test; git config --global 'includeIf.`+condition+`.path' job`)
		name, email := Author(f.paths("sub")[0], f.Home)
		if got, want := name+"\n"+email, strings.TrimSpace(f.sh(`git config user.name; git config user.email`)); got != want {
			t.Errorf("%s: got %q, want %q", condition, got, want)
		}
	}
}
