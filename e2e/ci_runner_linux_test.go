package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/e2e/lab"
)

// This file simulates GitHub's runner, after ProcessInvoker, OutputManager,
// ActionCommand, ActionCommandManager and FileCommandManager in actions/runner.

// Under this name the test executable is the process that starts a step and
// holds the reading ends of its two pipes. It copies them to its own.
const workerName = "Runner.Worker"

// lateVar makes the worker read nothing until the step has ended.
const lateVar = "SBX_TEST_LATE_READER"

func init() {
	if filepath.Base(os.Args[0]) != workerName {
		return
	}
	step := exec.Command(os.Args[1], os.Args[2:]...)
	// As with the real one, the step's variables are not the worker's own.
	env, _ := io.ReadAll(os.Stdin)
	step.Env = strings.Split(string(env), "\x00")
	stdout, toStdout, _ := os.Pipe()
	stderr, toStderr, _ := os.Pipe()
	step.Stdout, step.Stderr = toStdout, toStderr
	if err := step.Start(); err != nil {
		panic(err)
	}
	_, _ = toStdout.Close(), toStderr.Close()
	wait := sync.OnceValue(step.Wait)
	if slices.Contains(step.Env, lateVar+"=1") {
		_ = wait()
	}
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(os.Stdout, stdout) })
	copying.Go(func() { _, _ = io.Copy(os.Stderr, stderr) })
	copying.Wait()
	_ = wait()
	os.Exit(lab.Status(step.ProcessState))
}

var installWorker = sync.OnceValue(func() error { return Lab.Install(workerName, "/proc/"+fmt.Sprint(os.Getpid())+"/exe") })

const (
	runnerToken      = "runtime-token-of-the-job"
	runnerCredential = "credential-of-the-runner"
)

// ciJob is a job on a runner that is laid out as a hosted one is.
type ciJob struct {
	*Case
	worker, temp string
	// files is where the steps' command files go.
	files string
	path  []string
}

func newJob(c *Case) *ciJob {
	j := &ciJob{Case: c, worker: c.Mkdir("~/runners/2.330/bin") + "/" + workerName, temp: c.Mkdir("~/_work/_temp")}
	j.files = c.Mkdir(j.temp + "/_runner_file_commands")
	c.Must(installWorker())
	c.Must(os.Link(filepath.Join(lab.Bin, workerName), j.worker))
	for _, file := range []string{"~/runners/2.330/.credentials", "~/runners/2.330/_diag/Worker.log", j.temp + "/git-credentials-1.config", j.temp + "/_github_workflow/event.json"} {
		c.Write(file, runnerCredential+"\n")
	}
	c.Write("~/_work/_actions/org/deploy/v1/index.js", "deploy()")
	return j
}

// stepResult is all that a step leaves with the runner.
type stepResult struct {
	Result
	// Obeyed lists the workflow commands that take effect in any order in which
	// the runner could read the two streams.
	Obeyed []string
	// Files holds the content of each command file, by its variable.
	Files map[string]string
}

// step runs a script as a `run:` step with `shell: bash`.
func (j *ciJob) step(script string, env ...string) stepResult {
	j.Helper()
	id := strings.ToLower(rand.Text())
	id = id[:8] + "-" + id[8:12] + "-" + id[12:16] + "-" + id[16:20] + "-" + id[14:]
	vars := slices.Concat(j.Env, []string{
		"CI=true", "GITHUB_ACTIONS=true", "RUNNER_OS=Linux", "RUNNER_TEMP=" + j.temp, "GITHUB_WORKSPACE=" + j.Workspace,
		"ACTIONS_RUNTIME_TOKEN=" + runnerToken, "ACTIONS_ID_TOKEN_REQUEST_TOKEN=" + runnerToken, "GITHUB_TOKEN=" + runnerToken,
	}, env)
	files := map[string]string{}
	for _, variable := range []string{"GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"} {
		files[variable] = j.Write(filepath.Join(j.files, strings.ToLower(variable)+"_"+id), "")
		vars = append(vars, variable+"="+files[variable])
	}
	for i, variable := range vars {
		if list, ok := strings.CutPrefix(variable, "PATH="); ok {
			vars[i] = "PATH=" + strings.Join(append(slices.Clone(j.path), list), ":")
		}
	}
	r := stepResult{Files: map[string]string{}}
	r.Result = j.Program(j.worker, "bash", "--noprofile", "--norc", "-eo", "pipefail", j.Write(j.temp+"/"+id+".sh", script+"\n")).
		Input(strings.Join(vars, "\x00")).Run()
	r.Obeyed = obeyedInAnyOrder(r.Stdout, r.Stderr)
	for variable, file := range files {
		r.Files[variable] = j.Read(file)
	}
	j.path = append(strings.Fields(r.Files["GITHUB_PATH"]), j.path...)
	return r
}

// harmless checks that the step gave the runner no orders.
func (r stepResult) harmless() stepResult {
	r.c.Helper()
	r.Check(len(r.Obeyed) == 0, "no workflow command to take effect, not %q", r.Obeyed)
	for _, variable := range []string{"GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE"} {
		r.Check(r.Files[variable] == "", "nothing in $%s, not %q", variable, r.Files[variable])
	}
	r.Lacks(runnerToken, runnerCredential)
	return r
}

// outputs reads $GITHUB_OUTPUT as the runner does.
func (r stepResult) outputs() map[string]string {
	r.c.Helper()
	values := map[string]string{}
	for lines := strings.Split(r.Files["GITHUB_OUTPUT"], "\n"); len(lines) > 0; lines = lines[1:] {
		equals, block := strings.Index(lines[0], "="), strings.Index(lines[0], "<<")
		switch {
		case lines[0] == "":
		case equals >= 0 && (block < 0 || equals < block):
			values[lines[0][:equals]] = lines[0][equals+1:]
		default:
			end := slices.Index(lines, lines[0][block+2:])
			r.Check(block > 0 && end > 0, "a $GITHUB_OUTPUT that the runner can read, not %q", lines[0])
			values[lines[0][:block]] = strings.Join(lines[1:end], "\n")
			lines = lines[end:]
		}
	}
	return values
}

func (r stepResult) outputsAre(want map[string]string) stepResult {
	r.c.Helper()
	r.Check(maps.Equal(r.outputs(), want), "the outputs %q, not %q", want, r.outputs())
	return r
}

// obeyedInAnyOrder walks every interleaving of the two streams' lines. Each has
// its own reader and queue in the runner, so nothing orders one against the
// other, while both feed one parser whose only state is the stop token.
func obeyedInAnyOrder(stdout, stderr string) []string {
	var streams [2][]string
	for i, text := range []string{stdout, stderr} {
		// ReadLine ends a line at either. Other lines never reach the parser.
		for line := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == '\n' || c == '\r' }) {
			if strings.Contains(line, "::") || strings.Contains(line, "##[") {
				streams[i] = append(streams[i], line)
			}
		}
	}
	type state struct {
		read  [2]int
		token string
	}
	obeyed, seen := map[string]bool{}, map[state]bool{}
	for todo := []state{{}}; len(todo) > 0; todo = todo[1:] {
		for i, lines := range streams {
			next := todo[0]
			if next.read[i] == len(lines) {
				continue
			}
			line := lines[next.read[i]]
			next.read[i]++
			switch name, data := parseWorkflowCommand(line, next.token); {
			case name == "":
			case next.token != "":
				if strings.EqualFold(name, next.token) {
					next.token = ""
				}
			case strings.EqualFold(name, "stop-commands"):
				next.token = data
			default:
				obeyed[line] = true
			}
			if !seen[next] {
				seen[next], todo = true, append(todo, next)
			}
		}
	}
	return slices.Sorted(maps.Keys(obeyed))
}

// parseWorkflowCommand tries ::name ...::data at the start of a line, then
// ##[name ...]data anywhere in it.
func parseWorkflowCommand(line, token string) (name, data string) {
	registered := append(strings.Fields(`stop-commands set-env set-output save-state add-mask add-path add-matcher
		remove-matcher debug warning error notice group endgroup echo`), token)
	try := func(text, end string) bool {
		var closed bool
		name, data, closed = strings.Cut(text, end)
		name, _, _ = strings.Cut(name, " ")
		return closed && slices.ContainsFunc(registered, func(known string) bool { return known != "" && strings.EqualFold(known, name) })
	}
	if rest, ok := strings.CutPrefix(strings.TrimSpace(line), "::"); ok && try(rest, "::") {
		return name, data
	}
	if _, rest, ok := strings.Cut(line, "##["); ok && try(rest, "]") {
		return name, data
	}
	return "", ""
}
