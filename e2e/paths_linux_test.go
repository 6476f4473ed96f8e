package e2e

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/sbx-run/sbx/internal/guest"
)

func TestDeepestPathRuleWinsInEveryOrder(t *testing.T) {
	Each(t, func(c *Case) {
		// Each of the six orders gets a tree of its own, in the workspace and outside it.
		var flags []string
		script := checks
		for i, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
			for _, parent := range []string{"", "~/data/"} {
				a := c.Path(fmt.Sprint(parent, "A", i))
				for _, dir := range []string{"", "/b", "/b/c"} {
					c.Write(a+dir+"/file", "mine")
				}
				rules := []string{"--hide=" + a, "--read=" + a + "/b", "--write=" + a + "/b/c"}
				flags = append(flags, rules[order[0]], rules[order[1]], rules[order[2]])
				script += fmt.Sprintf("a=%s; absent cat $a/file; frozen touch $a/new; is $(cat $a/b/file) mine; frozen touch $a/b/new; echo new > $a/b/c/file\n", a)
			}
		}
		c.Write("~/data/shown", "mine")
		c.Write("single", "mine")
		c.Sh(script+`blank single; frozen 'echo x > single'; is "$(cat ~/data/shown)" mine`,
			append(flags, "--read", "~/data", "--hide", "single")...).OK().Quiet()
		c.Host(`cat A?/b/c/file ~/data/A?/b/c/file | uniq -c | tr -d ' '; find ~ -name new`).Out("12new\n")
	})
}

func TestPlantedLinkRedirectsNoGrant(t *testing.T) {
	Once(t, func(c *Case) {
		c.Write("~/private/key", "PLANTED")
		c.Sh("ln -s " + c.Path("~/private") + " cache").OK()
		for _, flag := range []string{"--read", "--write", "--home"} {
			c.Sh("cat cache/key", flag, "cache").Refused("cache", "link").Lacks("PLANTED")
		}
		// A link that stays in the workspace would lift the protection of its target.
		gitHost(c, "repo .; echo PLANTED > .env")
		c.Sh("rmdir kept; ln -s .git/hooks kept; ln -s .env settings", "--home", "kept").OK()
		c.Sh("touch .git/hooks/pre-commit", "--home", "kept").Refused("kept", "link")
		c.Sh("cat .env", "--read", "settings").Refused("settings", "link").Lacks("PLANTED")
	})
}

func TestPrivateTempAndHome(t *testing.T) {
	EachUser(t, func(c *Case) {
		name := c.Domain("scratch")
		c.Write("~/.local/bin/mytool", "#!/bin/sh\necho installed\n")
		c.Write("~/.local/share/private", "PLANTED")
		c.Setenv("PATH", c.Path("~/.local/bin")+":/usr/bin:/bin")
		dirs := `for d in /tmp /var/tmp /dev/shm "$HOME"; do `
		c.Sh(checks + dirs + `echo 1 > $d/` + name + `; done; touch "$(mktemp -d)/a"
			is "$(mytool)" installed; absent cat ` + c.Path("~/.local/share/private") + `
			mkdir -p ~/go/pkg/mod/a /tmp/ro/a; touch ~/go/pkg/mod/a/f; chmod 555 ~/go/pkg/mod/a; chmod 0 ~/go /tmp/ro`).OK().Quiet()
		c.NoLeftovers()
		gone := dirs + `test ! -e $d/` + name + `; done`
		c.Host(gone + "; test ! -e ~/go")
		c.Sh(checks + gone).OK()
	})
}

func TestKeptHome(t *testing.T) {
	Each(t, func(c *Case) {
		c.Write("~/private", "PLANTED")
		home := c.Path("~/.cache/sandbox home")
		c.Sh(`echo kept > ~/file; echo "$HOME"`, "--home", home).OK().Out(home + "\n")
		c.Sh(checks+`cat ~/file; absent cat `+c.Path("~/private"), "--home", home).OK().Out("kept\n")
		c.Sh("cat ~/private", "--home", c.Home).Refused("real home").Lacks("PLANTED")
	})
}

func TestPipLeavesTheRealHomeAlone(t *testing.T) {
	Each(t, func(c *Case) {
		c.Write("src/tiny.py", "print('imported')\n")
		c.Write("src/tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
		c.Write("src/tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
		c.Write("src/tiny-1.dist-info/RECORD", "")
		c.Sh(`set -e; (cd src; python3 -m zipfile -c ../tiny-1-py3-none-any.whl *)
			python3 -m pip install -q --no-index --user *.whl; python3 -c 'import tiny'`, "--env", "PIP_BREAK_SYSTEM_PACKAGES=1").
			OK().Out("imported\n").Check(!c.Exists("~/.local/lib") && !c.Exists("~/.cache/pip"), "the real home untouched")
	})
}

func TestOddWorkspaceNames(t *testing.T) {
	Each(t, func(c *Case) {
		dir := c.Mkdir(`~/-a b:c,ro=é "q" 'r' $X\*`)
		c.Program("sh", "-ec", `git init -q; mkdir 'h: ,é' 'r: ,é'; echo PLANTED | tee .env 'h: ,é/file'`).In(dir).Run().OK()
		c.Script(checks+`pwd; blank .env; absent 'cat h*/file'; frozen 'cd r*; touch new'; frozen touch .git/new; touch made .envrc`,
			"--hide", "h: ,é", "--read", "r: ,é").In(dir).Run().OK().Out(dir+"\n").ErrHas("set aside").
			Check(c.Exists(dir+"/made") && !c.Exists(dir+"/.envrc"), "the new file kept, and .envrc set aside")
	})
}

func TestTwentyThousandSecrets(t *testing.T) {
	Each(t, func(c *Case) {
		c.Mkdir("many")
		for i := range 20_000 {
			c.Must(os.WriteFile(c.Path(fmt.Sprint("many/.env.", i)), nil, 0o644))
		}
		c.Sh("touch ran").Refused("too many", "--hide").Check(!c.Exists("ran"), "the command not run")
		c.Sh("ls -A many", "--hide", "many").OK().Out("")
	})
}

func TestNewFilesBelongToTheCaller(t *testing.T) {
	EachUser(t, func(c *Case) {
		images := [][]string{nil}
		if !c.IsNative() {
			images = append(images, []string{"--image", "localhost/busybox:latest"})
		}
		for i, image := range images {
			r := c.Sh(fmt.Sprintf(`mkdir d%d && touch d%[1]d/f ~/f%[1]d && whoami`, i), slices.Concat(image, []string{"--home", "~/kept"})...).OK().Quiet()
			r.Check(len(r.Stdout) > 1, "a user name")
		}
		c.Host(`test -e d0/f; test -e ~/kept/f0; find . ~/kept ! -user $(id -u) -o ! -group $(id -g)`).Out("")
	})
}

func TestKeptHomeInTheWorkspaceStaysWritable(t *testing.T) {
	Each(t, func(c *Case) {
		gitHost(c, "repo .")
		for range 2 {
			c.Sh(checks+`git config --global --add a.b c; echo A=1 >> ~/.env; repo ~/clone 2>/dev/null`, "--home", ".home").OK().Quiet()
		}
		c.Sh(`cat ~/.env; git -C ~/clone config core.fsmonitor evil`, "--home", ".home").OK().Out("A=1\nA=1\n").ErrHas("set aside", "clone/.git/config")
	})
}

func TestHomeBehindALink(t *testing.T) {
	Each(t, func(c *Case) {
		c.Write("tools/tool", "#!/bin/sh\necho tool\n")
		c.Write("~/settings", "shown\n")
		home := "/srv/" + c.Domain("home")
		c.Must(os.Symlink(c.Home, home))
		c.Script("tool; cat ~/settings", "--read", home+"/settings").
			With("HOME="+home, "PWD="+home+"/work", "PATH="+home+"/work/tools:/usr/bin:/bin").Run().OK().Out("tool\nshown\n")
	})
}

func TestTempDirectoryThatIsALink(t *testing.T) {
	Native(t, func(c *Case) {
		// The case's own files may lie below /var, so the new /var gets the rest of the old.
		const linked = `d=$(mktemp -d -p /run); chmod 755 $d; mkdir $d/lib; mount --rbind /var/lib $d/lib; ln -s /tmp $d/tmp; mount --rbind $d /var`
		for _, profile := range []string{"strict-proxied", "restrictive-proxied"} {
			onBrokenMachine(c, linked, "run", "--profile", profile, "--", "sh", "-c", "touch /var/tmp/mine; ls /tmp").Run().OK().OutHas("mine\n")
		}
	})
}

func TestExecutableInTheWorkspaceIsReadOnly(t *testing.T) {
	Once(t, func(c *Case) {
		c.Host("cp " + sbxPath() + " sbx")
		c.Program(c.Path("sbx"), "run", "--", "sh", "-c", "cp sbx new && mv new sbx").Run().Fails("busy").ErrHas("run a copy")
	})
}

func TestStateInTheWorkspaceIsNotSwept(t *testing.T) {
	Native(t, func(c *Case) {
		c.Script(`git init -q ~/clone; git -C ~/clone config alias.x '!true'; ls -A state`).
			With("SBX_STATE_DIR=" + c.Path("state")).Run().OK().Quiet().Out("")
	})
}

func TestFileSystemMountedDuringTheRunIsNotWritable(t *testing.T) {
	Native(t, func(c *Case) {
		drive := c.Mkdir("~/drive")
		// A root shell beside sbx mounts the drive when the command asks for it.
		late := `mount --make-rshared /; mkfifo -m 666 ask done
			(read go < ask; mount -t tmpfs -o mode=777 drive ` + drive + `; echo shown > ` + drive + `/file; chmod 666 ` + drive + `/file; echo > done) & :`
		onBrokenMachine(c, late, "run", "--profile", "restrictive-proxied", "--", "sh", "-c", checks+`
			echo > ask; read go < done; touch mine /tmp/mine ~/mine /dev/shm/mine; mv mine moved; echo > /dev/null; cd `+drive+`
			for change in 'touch new' 'echo x > file' 'rm file' 'mkdir d' 'ln -s a b'; do denied 'Permission denied' "$change"; done
			cat file`).Run().OK().Out("shown\n")
	})
}

func TestRedirectedFilesCannotBeReopenedForMore(t *testing.T) {
	Native(t, func(c *Case) {
		c.Write("~/input", "input\n")
		c.Write("~/log", "earlier\n")
		const use = `sbx run -- sh -c 'cat /dev/stdin; echo added >> /dev/stdout; %s' < ~/input >> ~/log`
		if guest.GuardsPassedFiles() {
			c.Host(fmt.Sprintf(use, `! echo changed > /dev/stdin && ! head -n 1 /dev/fd/1`)).
				ErrHas("/dev/stdin: Permission denied", "'/dev/fd/1' for reading: Permission denied")
		} else {
			c.Host(fmt.Sprintf(use, `test -p /dev/stdin && test -p /dev/stdout && echo changed > /dev/stdin`))
		}
		if input, log := c.Read("~/input"), c.Read("~/log"); input != "input\n" || log != "earlier\ninput\nadded\n" {
			c.Errorf("the input holds %q, and the log %q", input, log)
		}
	})
}
