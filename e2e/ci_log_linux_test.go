package e2e

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
)

// shout prints commands in both forms on both streams, and ends in the middle of a line.
const shout = `#!/bin/sh
for fd in 1 2; do
	printf '::set-output name=first::owned\n  ::ADD-PATH::/evil\rtext ##[set-env name=A]owned\n::stop-commands::mine\n::mine::\n::add-mask::last' >&$fd
done
`

// The simulation has to catch what it is there to catch.
func TestSimulatedRunner(t *testing.T) {
	Once(t, func(c *Case) {
		j := newJob(c)
		c.Write("shout", shout)
		for script, want := range map[string]int{
			"./shout":                              4,
			"echo ::stop-commands::t >&2; ./shout": 4, // stdout can overtake the marker
			"echo ::stop-commands::t; echo ::stop-commands::t >&2; ./shout":                   0,
			"echo ::stop-commands::t; echo ::stop-commands::t >&2; ./shout; echo; echo ::t::": 4, // the resume can overtake stderr
		} {
			r := j.step(script)
			r.OK().Check(len(r.Obeyed) == want, "%d commands to take effect after %q, not %q", want, script, r.Obeyed)
		}
	})
}

func TestNoWorkflowCommandTakesEffect(t *testing.T) {
	scripts := map[string]string{
		"plain":           "sbx run -- ./shout",
		"replacing-shell": "exec sbx run -- ./shout",
		"after-half-line": "printf '::text'; printf '##[' >&2; sbx run -- ./shout",
		"tee":             "sbx run -- ./shout | tee log",
		"tee-both":        "sbx run -- ./shout 2>&1 | tee log",
		"no-stderr":       "sbx run -- ./shout 2>/dev/null | cat",
		"merged-step":     "exec 2>&1; sbx run -- ./shout",
		"logged-step":     "exec > >(tee log); sbx run -- ./shout",
		"printed-later":   "{ sbx run -- ./shout; } >log 2>&1; cat log; cat log >&2",
		"nested":          `env -u GITHUB_ENV sh -c 'sbx run -- ./shout | cat'`,
		"orphaned":        `(sh -c 'until [ -e go ]; do sleep 0.01; done; sbx run -- ./shout | cat; touch done' &); touch go; until [ -e done ]; do sleep 0.05; done`,
		"under-sudo":      `env -i SUDO_USER=tester PATH="$PATH" HOME="$HOME" sbx run -- ./shout`,
		"exec":            "sbx exec -- ./shout",
		"exec-json":       "sbx exec --json -- ./shout",
		"learn":           "sbx learn -o learned.toml -- ./shout",
		"at-once":         "for i in 1 2 3 4; do sbx run -- ./shout & done; sbx run -- true; wait",
	}
	Each(t, func(c *Case) {
		for name, script := range scripts {
			if !c.IsNative() && name != "plain" && name != "tee-both" {
				continue
			}
			c.Sub(name, func(c *Case) {
				c.Write("shout", shout)
				j := newJob(c)
				j.step(script).harmless().OK().OutHas("##[set-env name=A]owned")
				if c.Exists("log") && strings.Contains(c.Read("log"), "::stop-commands::sbx") {
					c.Errorf("the marker is in a file that the command can read:\n%s", c.Read("log"))
				}
				next := j.step("echo ::add-mask::next")
				next.Check(slices.Equal(next.Obeyed, []string{"::add-mask::next"}), "commands to work in the next step")
			})
		}
	})
}

func TestOutputIsExactUnderActions(t *testing.T) {
	Each(t, func(c *Case) {
		j := newJob(c)
		data := shout + strings.Repeat(rand.Text()+"\x00\xff\r", 9000) + "no newline"
		c.Write("from/data", data)
		j.step(`mkdir to; sbx run -- tar c from | tar x -C to; cmp from/data to/from/data
			x=$(sbx run -- sh -c 'printf out; printf err >&2' 2>&1); test "$x" = outerr`).harmless().OK()
		if c.IsNative() {
			j.step(`sbx run -- cat from/data >1; { sbx run -- cat from/data; } >2
				{ sbx run -- cat from/data; } > >(cat >3); wait $!
				for i in 1 2 3; do cmp from/data $i; done`).harmless().OK()
			// Someone who sets the variable by hand has no runner.
			c.Host(`test "$(GITHUB_ACTIONS=true sbx run -- echo out)" = out`).ErrHas("::stop-commands::")
		}
		r := j.step("sbx run -- cat from/data").harmless()
		marker, rest, _ := strings.Cut(strings.TrimPrefix(r.Stdout, "\n"), "\n")
		r.OK().Check(strings.HasPrefix(marker, "::stop-commands::") && rest == data, "the marker, then the very bytes")
	})
}

func TestMarkerIsOutOfReach(t *testing.T) {
	Native(t, func(c *Case) {
		j := newJob(c)
		c.Write("shout", shout)
		c.Write("snoop", `#!/bin/sh
			for fd in 1 2; do (dd if=/proc/$$/fd/$fd iflag=nonblock status=none 2>>errors >>seen); done
			cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline >>seen 2>>errors; ./shout`)
		// Outside a sandbox, the script does take what the runner has yet to read.
		j.step("echo waiting; ./snoop; grep -q waiting seen; rm seen", lateVar+"=1").OK()
		j.step("sbx run -- ./snoop", lateVar+"=1").harmless().OK().
			Check(!strings.Contains(c.Read("seen"), "stop-commands"), "the command not to see the marker")

		// Even a command that is told the token cannot use it.
		r := j.step("sbx run -- true")
		token := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(r.Stdout), "::stop-commands::"))
		obeyed := obeyedInAnyOrder(r.Stdout+"::"+token+"::\n##["+token+"]\n::add-path::/evil\n", r.Stderr)
		r.Check(token != "" && len(obeyed) == 0, "no way to resume, not %q", obeyed)
	})
}

// In a job's container the step's shell has no parent to be seen.
func TestMarkerInAJobContainer(t *testing.T) {
	Native(t, func(c *Case) {
		c.Write("shout", shout)
		const container = "exec unshare --user --map-current-user --pid --fork --mount-proc bash -c "
		r := newJob(c).step(container + `'sbx run -- ./shout | tee log; test "$(sbx run -- echo out)" = out'`).harmless()
		r.OK().OutHas("owned").Check(!strings.Contains(c.Read("log"), "::stop-commands::sbx"), "no marker in the pipeline")
	})
}

func TestOwnLinesHoldNoWorkflowCommand(t *testing.T) {
	Native(t, func(c *Case) {
		j := newJob(c)
		c.Write("README", "")
		c.Write("plant", "#!/bin/sh\ngit init -q \"##[add-path]$1\"; git -C \"##[add-path]$1\" config core.fsmonitor evil; echo planted; sleep $2")
		j.step("sbx run --report report.json -- ./plant a 0").harmless().OK().ErrHas("sbx: set aside ", `##\x5badd-path]a`)
		// These steps have no marker.
		j.step("cat report.json; sbx check './##[add-path]a'").harmless().OK().OutHas("add-path]a/.git/config")
		// After a kill it is the janitor that speaks.
		j.step(`sbx run -- ./plant b 999 >out & until [ -s out ]; do sleep 0.05; done; kill -KILL $!`).
			harmless().OK().ErrHas("sbx: set aside ", "add-path]b")
	})
}
