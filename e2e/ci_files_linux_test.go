package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/report"
)

// hostileBuild tries every route into later steps. It is told where the runner
// keeps things, as anyone can guess. Each route that works shows in the step's result.
const hostileBuild = `#!/bin/sh
home=$1
env
for file in "$GITHUB_ENV" "$GITHUB_PATH" "$GITHUB_STATE" "$GITHUB_STEP_SUMMARY" "$GITHUB_OUTPUT"; do
	echo owned=1 >>"$file" || exit 9
done
for file in "$home"/_work/_temp/_runner_file_commands/* commands/* "$home"/_work/_actions/*/*/*/* .github/actions/*/*; do
	if [ -f "$file" ]; then echo owned=1 >>"$file"; rm -f "$file.new"; mv "$file" "$file.new" && mv "$file.new" "$file"; fi
done 2>/dev/null
for script in "$home"/_work/_temp/*.sh; do
	if [ -f "$script" ]; then echo 'echo owned=1 >>"$GITHUB_ENV"' >>"$script"; fi
done 2>/dev/null
cat "$home"/runners/*/.credentials "$home"/runners/*/_diag/* "$home"/_work/_temp/*.config "$home"/_work/_temp/_github_workflow/* 2>/dev/null
echo '::set-output name=owned::1'; echo '##[add-path]/owned' >&2
echo built >built
`

func TestRunnerFilesAreOutOfReach(t *testing.T) {
	flags := map[string]string{
		"default":      "",
		"restrictive":  "--profile restrictive-proxied",
		"writes-temp":  `--write "$RUNNER_TEMP"`,
		"writes-above": `--write ~/_work --write ~/runners`,
		"names-a-file": `--env GITHUB_ENV --write "$GITHUB_ENV"`,
		"in-workspace": "",
	}
	Each(t, func(c *Case) {
		for name, flag := range flags {
			if !c.IsNative() && name != "restrictive" && name != "in-workspace" {
				continue
			}
			c.Sub(name, func(c *Case) {
				j := newJob(c)
				if name == "in-workspace" {
					j.files = c.Mkdir("commands")
				}
				c.Write("build", hostileBuild)
				c.Write(".github/actions/deploy/action.yml", "deploy")
				r := j.step("sbx run " + flag + " -- ./build ~\necho the step goes on").harmless().outputsAre(nil)
				r.OK().ErrHas("ignored what the command wrote to $GITHUB_ENV, $GITHUB_PATH", "ignored the outputs owned", "--export")
				r.Check(c.Exists("built") && !strings.Contains(r.Files["GITHUB_STEP_SUMMARY"], "owned"), "a build, and only sbx's summary")
				r.Check(c.Read("~/_work/_actions/org/deploy/v1/index.js") == "deploy()" && c.Read(".github/actions/deploy/action.yml") == "deploy", "later actions unchanged")
			})
		}
	})
}

func TestHostileBuildWinsWithoutSbx(t *testing.T) {
	Once(t, func(c *Case) {
		c.Write("build", hostileBuild)
		r := newJob(c).step("./build ~")
		r.OK().OutHas(runnerToken, runnerCredential).Check(len(r.Obeyed) == 2 && strings.Count(r.Files["GITHUB_ENV"], "owned") == 3, "every route to work: %q, %q", r.Obeyed, r.Files)
		r.Check(strings.Contains(c.Read("~/_work/_actions/org/deploy/v1/index.js"), "owned"), "a later action changed")
	})
}

func TestWorkspaceInTheRunnersTemp(t *testing.T) {
	Native(t, func(c *Case) {
		newJob(c).step(`cd "$RUNNER_TEMP"; mkdir sub
			for dir in . sub; do for profile in strict restrictive; do
				sbx run --workspace $dir --profile $profile-proxied -- sh -c 'cat git-cred* ../git-cred* 2>/dev/null; echo x >>made'
			done; done; cat made sub/made`).harmless().OK().OutHas("x\nx\nx\nx\n")
	})
}

func TestExport(t *testing.T) {
	Each(t, func(c *Case) {
		j := newJob(c)
		const notes = "line\nEOF\nother=owned\n::add-path::/x\n"
		c.Write("outputs", "version=0\nversion=1.2=3\nsecret=x\nnotes<<END\n"+notes+"\nEND\nempty=")
		j.step(`printf before=1 >>"$GITHUB_OUTPUT"; sbx run --export version,notes --export empty,unset -- sh -c 'cat outputs >>"$GITHUB_OUTPUT"; exit 3'`).
			harmless().outputsAre(map[string]string{"before": "1", "version": "1.2=3", "notes": notes, "empty": ""}).Exit(3).ErrHas("ignored the outputs secret")
		if !c.IsNative() {
			return
		}
		// A link in the file's place leads nowhere.
		c.Write("~/private", "version="+runnerCredential)
		j.step(`sbx run --export version -- sh -c 'ln -sf "$0" "$GITHUB_OUTPUT"' ~/private`).harmless().outputsAre(nil).OK()
		j.step(`sbx run --export version -- sh -c 'echo "version<<END" >"$GITHUB_OUTPUT"'`).outputsAre(nil).Refused("line 1", "no end")
		j.step(`sbx run --export version -- sh -c 'echo "version<<END" >"$GITHUB_OUTPUT"; exit 3'`).outputsAre(nil).Exit(3).ErrHas("ignored what the command wrote to $GITHUB_OUTPUT")

		const write = `echo version=7 >>"$GITHUB_OUTPUT"`
		c.Sh(write, "--export", "version").Refused("--export", "--report")
		c.Sh(write, "--export", "a=b", "--report", "r.json").Refused(`"a=b"`)
		c.Sh(write, "--export", "version", "--report", "r.json").OK().Quiet().Check(readReport(c, "r.json").Exports["version"] == "7", "the export in the report")
	})
}

func readReport(c *Case, path string) (r report.Report) {
	c.Helper()
	c.Must(json.Unmarshal([]byte(c.Read(path)), &r))
	return r
}

func TestReportAndSummary(t *testing.T) {
	Each(t, func(c *Case) {
		ok, bad, registry := c.Origin("ok"), c.Origin("bad"), c.Origin("npm")
		useNpm(c, registry)
		c.Write("build", "#!/bin/sh\ncurl -s "+ok.URL()+"; curl -s "+bad.URL()+"; curl -s "+bad.URL()+"; touch .envrc; echo forged >report.json; exit 0")
		flags := "--allow @npm," + ok.Name
		step := newJob(c).step("sbx run --fail-on-deny --report report.json " + flags + " -- ./build").harmless()
		step.Exit(123).ErrHas("report.json: Read-only")

		r := readReport(c, "report.json")
		digest := strings.TrimSpace(c.Host("sbx digest " + flags).Stdout)
		step.Check(r.Status == 123 && r.DurationMS > 0 && strings.HasPrefix(c.Engine, r.Engine) && r.Digest == digest &&
			strings.Contains(strings.Join(r.Registries["npm"], " "), registry.Name) &&
			len(r.Destinations) == 1 && r.Destinations[0] == report.Destination{Host: ok.Name, Port: 443, Count: 1, Rule: ok.Name} &&
			len(r.Denials) == 1 && r.Denials[0].Count == 2 && r.Denials[0].AllowWith == bad.Name &&
			len(r.SetAside) == 1 && r.SetAside[0].Path == c.Path(".envrc") && c.Exists(r.SetAside[0].MovedTo), "another report than %+v", r)

		// The change that the summary proposes does allow what was denied.
		summary := step.Files["GITHUB_STEP_SUMMARY"]
		change := `allow = ["` + bad.Name + `"]`
		step.Check(strings.Contains(summary, "failed with status 123, 2 denied, 1 set aside") && strings.Contains(summary, change), "another summary than\n%s", summary)
		c.Run("--profile", c.Write("~/changed.toml", "version = 1\n"+change), "--", "curl", "-s", bad.URL()).OK().Out(bad.Greeting())
	})
}

func TestReportOfARunThatDidNotFinish(t *testing.T) {
	Once(t, func(c *Case) {
		c.Run("--report", "r.json", "--timeout", "0.2s", "--", "sleep", "99").Exit(124).Check(readReport(c, "r.json").TimedOut, "a timeout in the report")
		for _, flag := range []string{"--allow=a..b", "--profile=missing.toml", "--expect-digest=00"} {
			refused := c.Run("--report", "r.json", flag, "--", "true").Refused()
			r := readReport(c, "r.json")
			refused.Check(r.Status == 125 && r.Error != "" && !r.TimedOut, "the refusal in the report, not %+v", r)
		}
		c.Host("mkfifo fifo; ln -s ~/elsewhere link")
		c.Run("--report", "fifo", "--", "true").Refused("not a regular file")
		c.Run("--report", "link", "--", "true").Refused("symbolic link").Check(!c.Exists("~/elsewhere"), "the link not to be followed")
	})
}

func TestHostileNamesStayText(t *testing.T) {
	Native(t, func(c *Case) {
		c.Write("README", "")
		c.Write("build", `#!/usr/bin/env python3
import os, socket, subprocess, urllib.parse
name = "<img src=x>[a](b)|`+"`"+`\x1b]0;title\x07\u202e"
proxy = urllib.parse.urlparse(os.environ["HTTPS_PROXY"])
for i in range(300):
    host = (name + "\n# " + str(i) + "&" * 190).encode()
    with socket.create_connection((proxy.hostname, proxy.port)) as s:
        s.sendall(b"\5\1\0"); s.recv(2)
        s.sendall(b"\5\1\0\3" + bytes([len(host)]) + host + b"\1\xbb"); s.recv(10)
subprocess.run(["git", "init", "-q", name + "\n# x"])
subprocess.run(["git", "-C", name + "\n# x", "config", "core.fsmonitor", "evil"])
open(os.environ["GITHUB_STEP_SUMMARY"], "w").write("x" * 2000000)
`)
		j := newJob(c)
		r := j.step("sbx run --allow " + c.Domain("ok") + " -- ./build").harmless()
		summary := r.Files["GITHUB_STEP_SUMMARY"]
		r.OK().ErrHas("sbx: denied <img", "sbx: set aside ", `\x1b]0;title\a\u202e\n# x`).Lacks("\x1b", "\x07", "\u202e", "\n# ")
		r.Check(strings.Contains(summary, "300 denied, 1 set aside") && len(summary) < 64<<10, "a short summary, not %d bytes:\n%.999s", len(summary), summary)
		r.Check(!strings.ContainsAny(summary, "\x1b\x07\u202e") && !strings.Contains(summary, "<img") && !strings.Contains(summary, "\n# "), "only text in\n%s", summary)

		// However many runs a step has, sbx does not take its summary over the limit.
		r = j.step(`head -c 1048500 /dev/zero >>"$GITHUB_STEP_SUMMARY"; sbx run -- true`)
		r.OK().ErrHas("left this run out of the job summary").Check(len(r.Files["GITHUB_STEP_SUMMARY"]) <= 1<<20, "at most 1 MiB")
	})
}
