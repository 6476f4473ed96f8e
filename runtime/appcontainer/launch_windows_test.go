package appcontainer

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/windows"

	"github.com/sbx-run/sbx/internal/guest"
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// These tests start the real guest in its job but in no container, so that Wine
// can run them. They say nothing of confinement. Engine.Run has no such path.

const helperMode = "__helper"

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) < 3:
	case os.Args[1] == wire.GuestMode:
		os.Exit(guest.Main(os.Args[2]))
	case os.Args[1] == state.JanitorMode:
		if state.Janitor(context.Background(), os.Args[2], Undos()) != nil {
			os.Exit(1)
		}
		os.Exit(0)
	case os.Args[1] == helperMode:
		helper(os.Args[2], os.Args[3:])
		os.Exit(0)
	}
	os.Exit(m.Run())
}

func helperArgv(args ...string) []string {
	return append([]string{must(os.Executable()), helperMode}, args...)
}

func helper(action string, args []string) {
	switch action {
	case "args":
		_ = json.NewEncoder(os.Stdout).Encode(args)
	case "env":
		_ = json.NewEncoder(os.Stdout).Encode(os.Environ())
	case "cat":
		must(io.Copy(os.Stdout, os.Stdin))
		fmt.Fprint(os.Stderr, must(windows.GetFileType(windows.Stdout)))
	case "exit":
		os.Exit(must(strconv.Atoi(args[0])))
	case "signal": // an event that it should not have
		_ = windows.SetEvent(windows.Handle(must(strconv.Atoi(args[0]))))
	case "sleep":
		time.Sleep(time.Hour)
	case "spawn": // a grandchild that holds its output
		child := exec.Command(must(os.Executable()), helperMode, "sleep")
		child.Stdout, child.SysProcAttr = os.Stdout, &windows.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
		must(0, child.Start())
		fmt.Println(child.Process.Pid)
		must(os.Stdin.Read(make([]byte, 1)))
	case "host": // sbx itself, for a test to kill
		must(unconfined(context.Background(), args[0], profiles.Policy{}, &runtime.Job{Argv: helperArgv("spawn"), Stdin: os.Stdin, Stdout: os.Stdout}))
	case "host in a job": // as sshd starts it
		job := must(windows.CreateJobObject(nil, nil))
		limits := &windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{}
		limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
		var pinner goruntime.Pinner
		pinner.Pin(limits)
		defer pinner.Unpin()
		must(windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits))))
		must(0, windows.AssignProcessToJobObject(job, windows.CurrentProcess()))
		stage(context.Background(), args[0], profiles.Policy{}, &runtime.Job{})
		must(0, windows.TerminateJobObject(job, 9))
	case "fetch":
		client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(must(url.Parse(os.Getenv("HTTP_PROXY")))), DisableKeepAlives: true}}
		var fetches errgroup.Group
		for _, target := range args {
			fetches.Go(func() error {
				response, err := client.Get(target)
				must(0, err)
				defer response.Body.Close()
				fmt.Println(response.StatusCode, must(io.Copy(io.Discard, response.Body)))
				return nil
			})
		}
		_ = fetches.Wait()
	case "proxy":
		must(0, http.ListenAndServe("127.0.0.1:"+args[0], http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })))
	}
}

// stage plans a job in home's folder "work", and begins its journal.
func stage(ctx context.Context, home string, policy profiles.Policy, job *runtime.Job) {
	home, _, err := runtime.ResolvePath(home)
	work, root := filepath.Join(home, "work"), filepath.Join(home, "state")
	must(0, errors.Join(err, os.MkdirAll(work, 0o700), os.MkdirAll(filepath.Join(root, "runs"), 0o700)))
	job.Journal = must(state.Begin(root, nil))
	job.Plan = must(runtime.Resolve(ctx, runtime.Request{Policy: policy, Roots: profiles.Roots{Workspace: work, Home: home}, Engine: "native", StateRoot: root}))
	must(0, job.Plan.Stage(job.Journal.Dir))
	job.Step, job.Record = func(string, ...any) {}, func(network.Event) {}
}

func unconfined(ctx context.Context, home string, policy profiles.Policy, job *runtime.Job) (runtime.Outcome, error) {
	stage(ctx, home, policy, job)
	defer job.Journal.End()
	s, err := launch(job, must(os.Executable()), nil)
	if err != nil {
		return runtime.Outcome{}, err
	}
	defer s.close()
	if s.tree.InAppContainer() {
		return runtime.Outcome{}, errors.New("a plain process passes for a contained one")
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	return s.supervise(ctx, fail)
}

// newHome returns a directory that the janitor must have left by the test's end.
func newHome(t *testing.T) string {
	home := t.TempDir()
	t.Cleanup(func() {
		for end := time.Now().Add(20 * time.Second); ; time.Sleep(10 * time.Millisecond) {
			if idle, err := state.Idle(filepath.Join(home, "state")); idle {
				return
			} else if err != nil || time.Now().After(end) {
				t.Fatalf("a run's directory is left: %v", err)
			}
		}
	})
	return home
}

func output(t *testing.T, policy profiles.Policy, argv []string) (string, runtime.Outcome) {
	t.Helper()
	var out bytes.Buffer
	outcome, err := unconfined(t.Context(), newHome(t), policy, &runtime.Job{Argv: argv, Stdout: &out, Stderr: &out})
	if err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	return out.String(), outcome
}

func decoded(t *testing.T, out string) (list []string) {
	t.Helper()
	if err := json.Unmarshal([]byte(out), &list); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return list
}

func TestArgumentsArriveUnchanged(t *testing.T) {
	want := []string{"", "a b", `"`, `a\"b`, `c:\dir with\`, `\\`, "a!b", "$X", "%PATH%", "a&b|c", "é😀", "two\nlines", "\t"}
	out, _ := output(t, profiles.Policy{}, append(helperArgv("args"), want...))
	if got := decoded(t, out); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBatchFileArgumentsStayData(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "with space")
	must(0, os.Mkdir(dir, 0o700))
	must(0, os.WriteFile(filepath.Join(dir, "tool.cmd"), fmt.Appendf(nil, "@\"%s\" %s args %%*\r\n", must(os.Executable()), helperMode), 0o700))
	policy := profiles.Policy{Env: []string{"path=" + dir}}
	want := []string{"ci", "a b", "x&echo injected"}
	out, _ := output(t, policy, append([]string{"tool"}, want...))
	if got := decoded(t, out); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if _, outcome := output(t, policy, []string{"tool", "%PATH%"}); outcome.Code != 126 || !strings.Contains(outcome.Problem, "batch file") {
		t.Errorf("got %+v", outcome)
	}
}

func TestEnvironment(t *testing.T) {
	t.Setenv("A_TOKEN", "secret")
	out, _ := output(t, profiles.Policy{Env: []string{"ODD=a=b \"é😀\"\n%X%", "PATH=C:\\mine", "Temp=C:\\scratch"}}, helperArgv("env"))
	env := map[string]string{}
	for _, variable := range decoded(t, out) {
		name, value, _ := strings.Cut(variable, "=")
		if _, twice := env[strings.ToUpper(name)]; twice && name != "" {
			t.Errorf("%s is there twice", name)
		}
		env[strings.ToUpper(name)] = value
	}
	for name, want := range map[string]string{
		"ODD": "a=b \"é😀\"\n%X%", "PATH": `C:\mine`, "TEMP": `C:\scratch`, "A_TOKEN": "", "GOMAXPROCS": "", "SANDBOX": "native",
		"SYSTEMROOT": os.Getenv("SystemRoot"), "USERPROFILE": env["HOME"], "LOCALAPPDATA": env["HOME"] + `\AppData\Local`,
	} {
		if env[name] != want {
			t.Errorf("%s is %q, want %q", name, env[name], want)
		}
	}
	if options := env["JAVA_TOOL_OPTIONS"]; !strings.Contains(options, "-Dhttps.proxyPort=") || !strings.HasSuffix(options, `-Duser.home="`+env["HOME"]+`"`) {
		t.Errorf("the JVM's options are %q", options)
	}
	if !strings.Contains(env["HOME"], `\state\runs\`) {
		t.Errorf("the home is %q", env["HOME"])
	}
}

func TestStreams(t *testing.T) {
	data := make([]byte, 5<<20)
	must(rand.Read(data))
	t.Run("over the wire", func(t *testing.T) {
		var stdout, stderr bytes.Buffer
		_, err := unconfined(t.Context(), newHome(t), profiles.Policy{},
			&runtime.Job{Argv: helperArgv("cat"), Stdin: bytes.NewReader(data), Stdout: &stdout, Stderr: &stderr})
		if err != nil || !bytes.Equal(stdout.Bytes(), data) || stderr.String() != strconv.Itoa(windows.FILE_TYPE_PIPE) {
			t.Errorf("got %v, %d bytes, and %q", err, stdout.Len(), &stderr)
		}
	})
	t.Run("as the caller's handles", func(t *testing.T) {
		home := newHome(t)
		must(0, os.WriteFile(filepath.Join(home, "in"), data, 0o600))
		stdin, stdout := must(os.Open(filepath.Join(home, "in"))), must(os.Create(filepath.Join(home, "out")))
		defer stdin.Close()
		defer stdout.Close()
		printed, stderr, err := os.Pipe()
		must(0, err)
		defer printed.Close()
		_, err = unconfined(t.Context(), home, profiles.Policy{}, &runtime.Job{Argv: helperArgv("cat"), Stdin: stdin, Stdout: stdout, Stderr: stderr})
		must(0, stderr.Close())
		if kind := must(io.ReadAll(printed)); err != nil || !bytes.Equal(must(os.ReadFile(stdout.Name())), data) || string(kind) != strconv.Itoa(windows.FILE_TYPE_DISK) {
			t.Errorf("got %v, and %q", err, kind)
		}
	})
}

func TestOtherHandlesStayOutside(t *testing.T) {
	event := must(windows.CreateEvent(&windows.SecurityAttributes{Length: 24, InheritHandle: 1}, 1, 0, nil))
	defer windows.CloseHandle(event) //nolint:errcheck // a test's
	argv := helperArgv("signal", fmt.Sprint(event))
	output(t, profiles.Policy{}, argv)
	if must(windows.WaitForSingleObject(event, 0)) == windows.WAIT_OBJECT_0 {
		t.Fatal("the command inherited a handle that was not meant for it")
	}
	twin := exec.Command(argv[0], argv[1:]...)
	twin.SysProcAttr = &windows.SysProcAttr{AdditionalInheritedHandles: []syscall.Handle{syscall.Handle(event)}}
	if err := twin.Run(); err != nil || must(windows.WaitForSingleObject(event, 0)) != windows.WAIT_OBJECT_0 {
		t.Errorf("a process that is given the handle cannot use it either: %v", err)
	}
}

func TestExitStatus(t *testing.T) {
	for _, want := range []int{0, 7, 259, 0xC0000142} {
		_, outcome := output(t, profiles.Policy{Memory: 1 << 30, PIDs: 20}, helperArgv("exit", strconv.Itoa(want)))
		if outcome.Code != want || (outcome.Hint != "") != (want == 0xC0000142) {
			t.Errorf("got %+v, want %d", outcome, want)
		}
	}
	if _, outcome := output(t, profiles.Policy{}, []string{"no-such-program"}); outcome.Code != 127 {
		t.Errorf("got %+v", outcome)
	}
	if _, outcome := output(t, profiles.Policy{Timeout: time.Millisecond}, helperArgv("sleep")); !outcome.TimedOut || outcome.Unconfirmed {
		t.Errorf("got %+v", outcome)
	}
}

func TestTheJobKillsTheTree(t *testing.T) {
	for _, ending := range []string{"exit", "cancel", "sbx is killed"} {
		t.Run(ending, func(t *testing.T) {
			home := newHome(t)
			stdin, typing, err := os.Pipe()
			must(0, err)
			defer stdin.Close()
			defer typing.Close()
			printed, stdout := io.Pipe()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ended := make(chan error, 1)
			go func() {
				var err error
				if ending == "sbx is killed" {
					host := exec.CommandContext(ctx, must(os.Executable()), helperMode, "host", home)
					host.Stdin, host.Stdout = stdin, stdout
					err = host.Run()
				} else {
					_, err = unconfined(ctx, home, profiles.Policy{}, &runtime.Job{Argv: helperArgv("spawn"), Stdin: stdin, Stdout: stdout})
				}
				_ = stdout.CloseWithError(err)
				ended <- err
			}()
			var pid uint32
			must(fmt.Fscanln(printed, &pid))
			grandchild := must(windows.OpenProcess(windows.SYNCHRONIZE, false, pid))
			defer windows.CloseHandle(grandchild) //nolint:errcheck // a test's
			if must(windows.WaitForSingleObject(grandchild, 0)) == windows.WAIT_OBJECT_0 {
				t.Fatal("the grandchild ended by itself")
			}
			if ending == "exit" {
				must(typing.WriteString("\n"))
			} else {
				cancel()
			}
			if err := <-ended; (err == nil) != (ending == "exit") {
				t.Errorf("the run ended with %v", err)
			}
			if must(windows.WaitForSingleObject(grandchild, 20_000)) != windows.WAIT_OBJECT_0 {
				t.Error("the grandchild lives on")
			}
		})
	}
}

// newHome checks that the janitor did its work.
func TestTheJanitorOutlivesTheCallersJob(t *testing.T) {
	if windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil {
		t.Skip("Wine reports no job's limits")
	}
	host := exec.Command(must(os.Executable()), helperMode, "host in a job", newHome(t))
	if out, err := host.CombinedOutput(); host.ProcessState.ExitCode() != 9 {
		t.Errorf("its job did not end it: %v\n%s", err, out)
	}
}

func TestRelayCarriesManyConnectionsAtOnce(t *testing.T) {
	const many, size = 50, 300 << 10
	var arrived atomic.Int32
	all := make(chan struct{})
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if arrived.Add(1) == many {
			close(all)
		}
		<-all
		_, _ = w.Write(make([]byte, size))
	}))
	defer origin.Close()
	out, _ := output(t, profiles.Policy{Allow: []string{origin.Listener.Addr().String()}},
		slices.Concat(helperArgv("fetch", "http://bad.test/"), slices.Repeat([]string{origin.URL}, many)))
	if strings.Count(out, fmt.Sprintln(http.StatusOK, size)) != many || strings.Count(out, "405 ") != 1 {
		t.Errorf("got\n%s", out)
	}
}

func TestUserProxy(t *testing.T) {
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	port := uint16(free.Addr().(*net.TCPAddr).Port)
	must(0, free.Close())
	t.Setenv("HTTPS_PROXY", fmt.Sprint("http://localhost:", port))
	policy := profiles.Policy{ProxyCommand: fmt.Sprintf(`"%s" %s proxy %d`, must(os.Executable()), helperMode, port)}
	if out, _ := output(t, policy, helperArgv("fetch", "http://ok.test/")); out != "418 0\n" {
		t.Errorf("got %q", out)
	}
	if conn, err := wire.DialLoopback(port); err == nil {
		t.Error("the proxy outlived the run", conn.Close())
	}
}

func TestTrialGoesThroughTheRelay(t *testing.T) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	go func() {
		conn := must(l.Accept())
		must(conn.Write([]byte{0}))
		_ = conn.Close()
	}()
	outcome, err := unconfined(t.Context(), newHome(t), profiles.Policy{HostPorts: []uint16{uint16(l.Addr().(*net.TCPAddr).Port)}},
		&runtime.Job{Trial: []wire.Attempt{{Action: wire.Connect, Target: l.Addr().String()}}})
	if err != nil || !slices.Equal(outcome.Attempts, []string{""}) {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

// os.SameFile takes every device for NUL, so this is how a console would get in.
func TestDevicesAreNotPassed(t *testing.T) {
	device := must(os.Open(os.DevNull))
	defer device.Close()
	job := &runtime.Job{Plan: &runtime.Plan{}, Stdin: device}
	if route := job.Start("", true).Stdio[0]; route != wire.Streamed {
		t.Errorf("the route is %d", route)
	}
}

func TestShellIsPowerShell7OrSaysSo(t *testing.T) {
	argv, err := Shell("cmd /c exit 7")
	if _, missing := os.Stat(filepath.Join(os.Getenv("ProgramFiles"), `PowerShell\7\pwsh.exe`)); missing != nil {
		if err == nil || !strings.Contains(err.Error(), "needs PowerShell 7") {
			t.Errorf("got %q, %v", argv, err)
		}
	} else if out, outcome := output(t, profiles.Policy{}, argv); outcome.Code != 7 {
		t.Errorf("got %+v, %s", outcome, out)
	}
}
