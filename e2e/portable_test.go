package e2e

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestExitStatus(t *testing.T) {
	Each(t, func(c *Case) {
		run := puppetRunner(c)
		run("exit", "0").Run().OK().Out("").Quiet()
		run("exit", "7").Run().Exit(7).Out("")
		c.Run("--", "no-such-command").Exit(127).Out("").ErrHas("no-such-command")
	})
}

func TestArgumentsArriveUnchanged(t *testing.T) {
	Each(t, func(c *Case) {
		args := []string{"a!b", "$X", "%PATH%", "", "two words", `"quoted"`, `back\slash\`, "--timeout", "--", "é\n*"}
		puppetRunner(c)(append([]string{"args"}, args...)...).Run().OK().Out(fmt.Sprintf("%q", args))
	})
}

func TestStreamsAreLiveAndExact(t *testing.T) {
	Each(t, func(c *Case) {
		noise := make([]byte, 10<<20)
		_, _ = rand.Read(noise)
		r := puppetRunner(c)("echo").Start().Send("early\n").Await("early\n").Send(string(noise)).Wait().OK()
		if r.Stdout != "early\n"+string(noise) || r.Stderr != "on stderr" {
			c.Errorf("%d bytes came back for %d, and stderr is %.100q", len(r.Stdout), len(noise)+6, r.Stderr)
		}
	})
}

func TestWorkspaceIsOpenAndHomeIsNot(t *testing.T) {
	Each(t, func(c *Case) {
		run, private := puppetRunner(c), c.Write("~/notes/private", "the user's own")
		run("write", "made").Run().OK()
		if c.Read("made") != "written" {
			c.Error("the workspace lacks the command's file")
		}
		run("read", private).Run().Exit(1).ErrHas("open " + private).Out("")
		run("write", private).Run().Exit(1).ErrHas("open " + private)
		puppetRunner(c, "--read", private)("read", private).Run().OK().Out("the user's own")
	})
}

func TestOnlyNamedVariablesPass(t *testing.T) {
	Each(t, func(c *Case) {
		puppetRunner(c, "--env", "NAMED", "--env", "SET=a=b,c")("env").With("NAMED=passes", "OTHER=withheld").Run().
			OK().OutHas("NAMED=passes\n", "SET=a=b,c\n", "SANDBOX=").Lacks("withheld")
	})
}

func TestTimeoutStatus(t *testing.T) {
	Each(t, func(c *Case) {
		puppetRunner(c, "--timeout", "200ms")("sleep").Run().Exit(124).ErrHas("sbx: ", "200ms")
	})
}

func TestBadInputRunsNothing(t *testing.T) {
	Once(t, func(c *Case) {
		missing := c.Path("missing")
		for _, bad := range []struct{ flag, value, cause string }{
			{"--allow", "ok..test", "ok..test"},
			{"--allow", "ok.test:99999", "99999"},
			{"--allow", "@nonesuch", "nonesuch"},
			{"--deny", "a.*.test", "a.*.test"},
			{"--workspace", missing, "missing"},
			{"--workspace", c.Write("file", ""), "directory"},
			{"--workspace", c.Home, "home"},
			{"--workspace", filepath.Dir(c.Home), "home"},
			{"--engine", "nonesuch", "nonesuch"},
			{"--profile", "nonesuch", "nonesuch"},
			{"--timeout", "soon", "soon"},
			{"--memory", "lots", "lots"},
			{"--pids", "-1", "-1"},
			{"--cpus", "many", "many"},
			{"--env", "=value", "bad variable"},
			{"--no-such-flag", "x", "no-such-flag"},
		} {
			r := puppetRunner(c, bad.flag, bad.value)("write", c.Path("ran")).Run().Refused(bad.cause, "sbx: hint: ").Out("")
			r.Check(!c.Exists("ran"), "the command not to run")
			r.Check(strings.Count(r.Stderr, "sbx: error: ") == 1, "one error")
		}
		c.Run().Refused("command")
	})
}
