package e2e

import (
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type actionFile struct {
	Inputs  map[string]struct{ Default string }
	Outputs map[string]struct{ Value string }
	Runs    struct {
		Steps []struct {
			ID, Shell, Run string
			Env            map[string]string
		}
	}
}

// useAction runs the steps of action.yml in the clone, until one fails. It
// returns the last that ran, and the action's output.
func (j *ciJob) useAction(with map[string]string, env ...string) (last stepResult, exports map[string]string) {
	j.Helper()
	var action actionFile
	j.Must(yaml.Unmarshal([]byte(j.Read(cloneDir+"/action.yml")), &action))
	for name := range with {
		if _, declared := action.Inputs[name]; !declared {
			j.Fatalf("the action has no input %q", name)
		}
	}
	for _, step := range action.Runs.Steps {
		if strings.Contains(step.Run, "${{") || step.Shell != "bash" {
			j.Fatalf("the step %q is not plain bash", step.Run)
		}
		vars := append([]string{"GITHUB_ACTION_PATH=" + cloneDir}, env...)
		for variable, expression := range step.Env {
			name := strings.TrimSuffix(strings.TrimPrefix(expression, "${{ inputs."), " }}")
			input, declared := action.Inputs[name]
			value, given := with[name]
			if !declared {
				j.Fatalf("cannot evaluate %q", expression)
			} else if !given {
				value = input.Default
			}
			vars = append(vars, variable+"="+value)
		}
		last = j.step(step.Run, vars...)
		if action.Outputs["exports"].Value == "${{ toJSON(steps."+step.ID+".outputs) }}" {
			exports = last.outputs()
		}
		if last.Status != 0 {
			break
		}
	}
	return last, exports
}

func TestAction(t *testing.T) {
	Native(t, func(c *Case) {
		j := newJob(newBuilder(c))
		j.Write("build", hostileBuild)
		ok, bad := c.Origin("ok"), c.Origin("bad")
		const hostile = `$(touch ~/pasted); "'; touch ~/pasted #` + "`touch ~/pasted` * --write=/"

		// The job's Go settings are not the action's.
		r, exports := j.useAction(map[string]string{
			"run": "./build " + j.Home + "\ncurl -sS -H \"Authorization: Bearer $KEY\" " + ok.URL() + "\ncurl -s " + bad.URL() + " || true\n" +
				`echo "version=$TEXT $PASSED $SANDBOX" >>"$GITHUB_OUTPUT"`,
			"allow": "\n  " + ok.Name + ", " + c.Domain("unused") + "  \r\n", "env": "TEXT=" + hostile + "\nPASSED\n",
			"secrets": "KEY@" + ok.Name, "exports": "version\n", "timeout": "5m", "profile": "restrictive-proxied", "engine": "native",
		}, "KEY="+runnerToken, "PASSED=yes", "GOOS=plan9")
		r.harmless().OK().OutHas(ok.Greeting()).ErrHas("sbx: denied " + bad.Name)
		r.Check(len(exports) == 1 && exports["version"] == hostile+" yes native", "one export, as text, not %q", exports)
		r.Check(ok.Requests()[0].Header.Get("Authorization") == "Bearer "+runnerToken && bad.Connections() == 0, "the secret at the allowed host alone")
		r.Check(strings.Contains(r.Files["GITHUB_STEP_SUMMARY"], `allow = ["`+bad.Name+`"]`), "the denial in the summary")

		for _, input := range []string{"allow", "profile", "engine", "env", "secrets", "exports", "timeout"} {
			r, _ = j.useAction(map[string]string{"run": "touch ran", input: hostile})
			r.harmless().Refused().Check(!j.Exists("ran") && !j.Exists("~/pasted"), "the input %s to stay data", input)
		}
		r, _ = j.useAction(map[string]string{"run": " \n"})
		r.Exit(125).OutHas("run input is empty")
		r, _ = j.useAction(map[string]string{"run": "exit 7 | cat\ntouch ran"})
		r.Exit(7).Check(!j.Exists("ran"), "bash to stop at the first failure")
		r, _ = j.useAction(map[string]string{"run": "sleep 99", "timeout": "0.2s"})
		r.Exit(124)

		// Later steps can call sbx, and cannot be made to call anything else.
		j.step(`sbx run --write "$RUNNER_TEMP" -- touch "$(dirname "$(command -v sbx)")/git"`).harmless().Fails("touch: ")

		// The workflows in the docs use the action as it is.
		name := regexp.MustCompile(`uses: \S+/sbx@\S+`)
		workflows := 0
		for _, block := range readPage(t, "docs/ci.md") {
			if name.MatchString(block.text) {
				workflows++
				j.Write(".github/workflows/docs.yml", name.ReplaceAllString(block.text, "uses: ./sbx"))
				j.Host("git init -q; mkdir -p sbx; cp " + cloneDir + "/action.yml sbx; actionlint")
			}
		}
		if workflows == 0 {
			t.Error("docs/ci.md shows no workflow")
		}
		j.Host("cd " + cloneDir + "; actionlint; shellcheck packaging/*.sh packaging/action/*.sh")
	})
}
