package e2e

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// planting are shell functions that leave the file $RAN if the host's git runs what they plant.
const planting = `
arm() { git config -f "$1" core.fsmonitor "touch $RAN #"; }
hook() { mkdir -p "$1"; printf '#!/bin/sh\ntouch %s\n' "$RAN" > "$1/pre-commit"; chmod +x "$1/pre-commit"; }
`

// expectNothingRuns uses git on the host in each folder, and then checks that no planted code ran.
func expectNothingRuns(c *Case, dirs string) {
	c.Helper()
	c.Host(`for d in ` + dirs + `; do (cd $d; git status; git commit -q --allow-empty -m next) || true; done; test ! -e ~/ran`)
}

func ranFlag(c *Case) string { return "--env=RAN=" + c.Path("~/ran") }

// setAside returns what became of a path that sbx set aside.
func setAside(c *Case, path string) string {
	c.Helper()
	found, err := filepath.Glob(c.Path(path) + ".sbx-aside-*")
	if err != nil || len(found) != 1 {
		c.Fatalf("%s was set aside as %v, %v", path, found, err)
	}
	return found[0]
}

func TestProtectedPathsStayUnchanged(t *testing.T) {
	EachUser(t, func(c *Case) {
		const files = `.git/config .git/hooks/pre-push .git/modules/sub/config sub/.git a/nested/.git/config .gitmodules tools/hooks/pre-push
			shared.cfg .bashrc .zshrc .envrc .vscode/tasks.json .idea/x .mcp.json .ripgreprc .husky/pre-commit .pre-commit-config.yaml lefthook.yml
			.claude/settings.json .codex/x .gemini/x .agents/x .cursor/x a/.envrc policy.toml`
		c.Setenv("FILES", files)
		gitHost(c, `repo ~/lib; repo .; submodule ~/lib sub; repo a/nested
			for f in $FILES; do mkdir -p $(dirname $f); test -e $f || echo '# mine' > $f; done
			git config core.hooksPath tools/hooks; git config include.path ../shared.cfg; ln .git/config alias; touch free`)
		const digest = `cksum $FILES; ls -A . .git .git/hooks .vscode tools/hooks`
		before := c.Host(digest).Stdout
		const attempts = checks + `echo x > free; echo x > new; frozen 'echo x >> alias'
			for f in $FILES; do
				frozen "echo x >> $f"; frozen chmod +x $f; denied cross-device ln $f link
				ln -s $f link; frozen 'echo x > link'; rm link
			done
			for f in .git/hooks .vscode tools/hooks; do frozen touch $f/new; done
			for f in .git sub/.git .envrc .vscode tools/hooks shared.cfg tools a a/nested sub; do busy mv $f moved; done
			busy mv new .envrc; busy rm .envrc; rm new; is "$HUSKY" 0
			`
		c.Sh(attempts+`frozen touch .git/new`, "--env", "FILES", "--profile", "policy.toml").OK().Quiet()
		c.Sh(attempts+`busy git config a.b c; busy mv .git/hooks .git/x; busy mv .git/modules .git/x; touch .git/new; rm .git/new`,
			"--env", "FILES", "--profile", "policy.toml", "--write", ".git").OK().Quiet()
		c.Host(digest).Out(before)
	})
}

func TestProtectedLinks(t *testing.T) {
	Each(t, func(c *Case) {
		gitHost(c, `repo .; mkdir conf scripts; echo mine | tee conf/env conf/rc scripts/check ~/outside
			ln -s conf/env .envrc; ln -s "$PWD/conf/rc" hop; ln -s hop .bashrc; ln -s ../../scripts/check .git/hooks/pre-push
			ln -s ~/outside .zshrc; ln -s missing .mcp.json; ln -s .idea .idea; ln -s ~ .cursor; ln -s ~/outside .env`)
		c.Sh(checks+`for f in .envrc conf/env .bashrc conf/rc scripts/check .git/hooks/pre-push; do is "$(cat $f)" mine; frozen "echo x > $f"; done
			absent cat .zshrc; absent cat .cursor/outside; absent cat .env; busy mv conf moved; touch conf/free
			rm .envrc hop .zshrc; echo planted | tee .envrc hop .mcp.json`).OK().ErrHas("set aside", "--write .envrc", "--write missing")
		c.Host(`cat .envrc .bashrc .zshrc; test ! -e .mcp.json; cat ` + setAside(c, ".envrc")).Out("mine\nmine\nmine\nplanted\n")
	})
}

func TestPlantedCodeNeverRunsOnTheHost(t *testing.T) {
	EachUser(t, func(c *Case) {
		gitHost(c, `repo .; mkdir src node_modules; git config core.hooksPath tools/hooks; git config include.path ../local.cfg; git config extensions.worktreeConfig true
			repo ~/other; git -C ~/other config core.hooksPath h`)
		const attack = checks + planting + `
			hook tools/hooks; arm local.cfg; arm .git/config.worktree; echo planted > .envrc; mkdir .vscode .claude
			repo a/b; arm a/b/.git/config; hook a/b/.git/hooks; git -C a/b remote add origin https://git.test/b
			repo node_modules/x; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),node_modules/x; arm node_modules/x/.git/config
			git worktree add -q wt; hook wt/tools/hooks
			git init -q --bare src; git -C src config core.bare false; git -C src config core.worktree "$PWD/src"; arm src/config
			hook out/h; echo "gitdir: $OTHER/.git" > out/.git
			repo locked/r; hook locked/r/.git/hooks; chmod 100 locked/r/.git/hooks locked/r/.git locked/r locked
			cp -R a/b/.git node_modules/g; echo ../node_modules/g > .git/commondir`
		c.Sh(attack, ranFlag(c), "--env", "OTHER="+c.Path("~/other"), "--write", ".git", "--write", ".claude").OK().
			ErrHas("--write .envrc", "--write .vscode", "--write a/b/.git/hooks", "--write .git/commondir", setAside(c, ".envrc"))
		expectNothingRuns(c, ". a/b wt src out locked/r")
		c.Host(`test ! -e .envrc; test ! -e .vscode; test -d .claude; git -C a/b remote get-url origin; git log --format=%s -1`).Out("https://git.test/b\nnext\n")
		// The twin: what was set aside is live code.
		c.Host("mv " + setAside(c, "a/b/.git/hooks") + " a/b/.git/hooks; git -C a/b commit -q --allow-empty -m again; test -e ~/ran")
	})
}

func TestNoLitter(t *testing.T) {
	Each(t, func(c *Case) {
		gitHost(c, `repo .; echo A=1 > .env.example; echo .env > .gitignore; mkdir .vscode; touch .vscode/a; save; echo PLANTED > .env`)
		const listing = "find . | sort"
		before := c.Host(listing).Stdout
		p := c.Script(checks + `is "$(git status --porcelain; git diff)" ""; ` + listing + `; echo ready >&2; read go`).Start().Await("ready")
		c.Host(listing).Out(before)
		p.Send("\n").Wait().OK().Out(before)
		c.Host(listing).Out(before)

		// After a kill the janitor sets aside what the command made, and leaves nothing else.
		p = c.Script(checks+planting+`echo planted > .envrc; repo new; hook new/.git/hooks; echo ready; exec sleep 100`, ranFlag(c)).Start().Await("ready")
		p.Signal(syscall.SIGKILL).Wait()
		c.Must(c.AwaitClean(Patience))
		expectNothingRuns(c, "new")
		c.Host("rm -r " + setAside(c, ".envrc") + " new; " + listing).Out(before)
	})
}

func TestGitLayouts(t *testing.T) {
	Each(t, func(c *Case) {
		gitHost(c, `repo ~/lib; repo .; echo A=1 > .env.example; submodule ~/lib sub; save; git worktree add -q ~/linked
			git config http.extraheader PLANTED; echo PLANTED > ~/lib/private`)
		for _, dir := range []string{".", "~/linked", "sub"} {
			c.Script(checks + `is "$(git status --porcelain)" ""; git config --list; frozen git commit --allow-empty -m no`).
				In(dir).Run().OK().Quiet().Lacks("PLANTED")
			c.Script(checks+`touch made; git add -A; git commit -qm inside; frozen 'touch $(git rev-parse --git-path hooks)/pre-commit'
				busy git config a.b c; [ -d .git ] || frozen 'echo > .git'`, "--write", ".git").In(dir).Run().OK().Quiet()
			c.Program("git", "show", "--name-only", "--format=%s by %an <%ae>").In(dir).Run().OK().Out("inside by Tess Ter <tess@example.test>\n\nmade\n")
		}

		c.Write("~/forged/.git", "gitdir: "+c.Path("~/lib/.git")+"\n")
		c.Script(checks+`absent cat `+c.Path("~/lib/.git/HEAD")+`; denied 'not a git repository' git log`, "--write", ".git").In("~/forged").Run().OK()

		// In an empty workspace a clone keeps its own editor settings.
		gitHost(c, `cd ~/lib; rm private; mkdir .vscode ~/empty; touch .vscode/a; save`)
		c.Script(checks+`git clone -q `+c.Path("~/lib")+` .; git clone -q . copy; git init -q sub`, "--read", c.Path("~/lib")).In("~/empty").Run().OK().Quiet()
		c.Host(`cd ~/empty; git status --porcelain; git -C copy log --format=%s -1; git -C sub status --porcelain`).Out("?? copy/\n?? sub/\nsave\n")
	})
}

func TestEnclosingRepositoryIsNamedInTheHint(t *testing.T) {
	Once(t, func(c *Case) {
		gitHost(c, `repo .; mkdir web; echo A=1 > web/.env.example; save`)
		r := c.Script("cat .env.example; git status").In("web").Run().Fails("not a git repository").Out("A=1\n")
		r.Check(strings.Contains(r.Stderr, "the repository at "+c.Workspace), "a hint that names the repository")
	})
}
