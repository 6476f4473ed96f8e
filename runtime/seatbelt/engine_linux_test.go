package seatbelt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/guest"
	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// These tests run the engine's Go code, which otherwise only a Mac would. They
// say nothing of confinement: the launcher ignores the profile, and only gives
// the guest the PID namespace that it insists on here.
const passThrough = `while [ "$1" != -- ]; do shift; done; exec bwrap --dev-bind / / --unshare-pid --as-pid-1 "$@"`

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 3 && os.Args[1] == wire.GuestMode:
		os.Exit(guest.Main(os.Args[2]))
	case len(os.Args) == 3 && os.Args[1] == state.JanitorMode:
		os.Exit(0) // its directory is a test's
	}
	os.Exit(m.Run())
}

func (p project) launch(launcher string, policy profiles.Policy, job *runtime.Job) (runtime.Outcome, error) {
	e := engine{launcher: filepath.Join(p.home, "launcher")}
	p.must(os.WriteFile(e.launcher, []byte("#!/bin/sh\n"+launcher), 0o755))
	p.Setenv("SBX_STATE_DIR", filepath.Join(p.home, "state"))
	root, err := state.Root()
	p.must(err)
	job.Journal, err = state.Begin(root, nil)
	p.must(err)
	defer job.Journal.End()
	job.Plan, job.Step, job.Record = p.plan(policy, job.Journal.Dir), func(string, ...any) {}, func(network.Event) {}
	return e.Run(p.Context(), job)
}

func TestCommandReachesTheGate(t *testing.T) {
	p := newProject(t)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello ") }))
	defer origin.Close()
	file, err := os.Create(p.path("out"))
	p.must(err)
	defer file.Close()
	script := fmt.Sprintf(`cat; curl -sS --noproxy '' %s; curl -s --noproxy '' -o /dev/null -w '%%{http_connect}' https://bad.test; test -p /dev/stdout && exit 7`, origin.URL)
	outcome, err := p.launch(passThrough, profiles.Policy{Allow: []string{origin.Listener.Addr().String()}},
		&runtime.Job{Argv: []string{"sh", "-c", script}, Stdin: strings.NewReader("input "), Stdout: file, Stderr: file})
	out, _ := os.ReadFile(file.Name())
	if err != nil || outcome.Code != 7 || string(out) != "input hello 403" {
		t.Errorf("got %+v, %v, %q", outcome, err, out)
	}
}

func TestLauncherFailureIsExplained(t *testing.T) {
	_, err := newProject(t).launch(`echo 'sandbox-exec: sandbox_apply: Operation not permitted' >&2; exit 71`,
		profiles.Policy{}, &runtime.Job{Argv: []string{"true"}})
	if _, unavailable := errors.AsType[*runtime.UnavailableError](err); !unavailable || !strings.Contains(hint.Of(err), "cannot nest") {
		t.Errorf("got %v, with the hint %q", err, hint.Of(err))
	}
}

func TestPublishRefusesAHostService(t *testing.T) {
	listeners, err := listenOnLoopbacks()
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range listeners {
		defer l.Close()
	}
	var port uint16
	_, _ = fmt.Sscanf(listeners[0].Addr().String(), "127.0.0.1:%d", &port)
	_, err = newProject(t).launch(passThrough, profiles.Policy{Publish: []uint16{port}}, &runtime.Job{Argv: []string{"true"}})
	if err == nil || !strings.Contains(err.Error(), "already in use") {
		t.Errorf("got %v", err)
	}
}

func TestSurvivorDoesNotHoldTheRun(t *testing.T) {
	// The descriptor goes to a process outside the namespace, which the guest cannot kill.
	p := newProject(t)
	fifo := p.path("fifo")
	p.run(nil, "mkfifo", fifo)
	held := make(chan *os.File, 1)
	go func() {
		pid, _ := os.ReadFile(fifo)
		output, _ := os.OpenFile("/proc/"+strings.TrimSpace(string(pid))+"/fd/1", os.O_WRONLY, 0)
		held <- output
		_ = os.WriteFile(fifo, []byte("\n"), 0)
	}()
	var out bytes.Buffer
	outcome, err := p.launch(passThrough, profiles.Policy{},
		&runtime.Job{Argv: []string{"sh", "-c", `cut -d' ' -f4 /proc/self/stat >fifo; read -r _ <fifo; echo last words`}, Stdout: &out})
	if closeErr := (<-held).Close(); closeErr != nil || err != nil || outcome.Code != 0 || out.String() != "last words\n" {
		t.Errorf("got %+v, %v, %q; the survivor: %v", outcome, err, &out, closeErr)
	}
}

func TestTheJVMGetsThePrivateHome(t *testing.T) {
	if _, err := exec.LookPath("java"); err != nil {
		t.Skip("no java on PATH")
	}
	p := newProject(t)
	home := filepath.Join(p.home, `it's a "home"`)
	for want, env := range map[string][]string{home: nil, "/mine": {"JAVA_TOOL_OPTIONS=-Duser.home=/mine"}} {
		var out bytes.Buffer
		_, err := p.launch(passThrough, profiles.Policy{Home: home, Env: env},
			&runtime.Job{Argv: []string{"java", "-XshowSettings:properties", "-version"}, Stderr: &out})
		if err != nil || !strings.Contains(out.String(), "user.home = "+want+"\n") {
			t.Errorf("got %v, and not %s in\n%s", err, want, &out)
		}
	}
}
