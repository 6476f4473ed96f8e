//go:build unix

package seatbelt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// engine builds on every Unix, so that all but its launcher can be tested there.
type engine struct {
	launcher string
	version  func() (string, error)
}

func (engine) Name() string { return "native" }

func (engine) Close() error { return nil }

func (e engine) Prepare(_ context.Context, policy profiles.Policy) (runtime.View, error) {
	if err := refuse(policy); err != nil {
		return runtime.View{}, err
	}
	version, err := e.version()
	return view(version), err
}

func (engine) Capabilities(_ context.Context, policy profiles.Policy) ([]runtime.Capability, error) {
	return capabilities(policy), nil
}

func (e engine) Run(ctx context.Context, job *runtime.Job) (runtime.Outcome, error) {
	b, err := survey(job.Plan)
	if err != nil {
		return runtime.Outcome{}, err
	}
	for _, port := range job.Plan.Policy.Publish {
		// The profile would let the command reach whatever listens there.
		if conn, err := wire.DialLoopback(port); err == nil {
			_ = conn.Close()
			return runtime.Outcome{}, hint.Errorf("free that port on the host, or publish another", "--publish %d: the port is already in use", port)
		}
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	proxy, err := openProxy(ctx, job, fail)
	if err != nil {
		return runtime.Outcome{}, err
	}
	defer proxy.stop()
	b.proxyPort = proxy.port
	rules, err := b.render()
	if err != nil {
		return runtime.Outcome{}, err
	}
	start := job.Start(proxy.url, !holdsFiles(job))
	start.Env = runtime.WithClientSettings(append(privateDirs(job.Plan), start.Env...), proxy.port)

	var output bytes.Buffer
	cmd := exec.Command(e.launcher, append(rules.arguments(), "--", b.guest, wire.GuestMode, wire.OverFiles)...)
	cmd.Stderr = &output
	guest, err := launch(cmd, job, start)
	if err != nil {
		return runtime.Outcome{}, &runtime.UnavailableError{Err: hint.Errorf(orContainers, "start sandbox-exec: %w", err)}
	}
	job.Step("sandbox-exec started")
	outcome, err := job.Supervise(ctx, guest, start)
	// The guest answers a hang-up by killing the command and leaving.
	_ = guest.Close()
	patience := time.AfterFunc(guestWait, func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait()
	patience.Stop()
	if group := outcome.Group; group > 1 && (err != nil || outcome.Unconfirmed) {
		// The command can signal the guest, since they share a sandbox.
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	outcome.Hint = nestingHint(job.Argv, outcome.Code)
	return runtime.ExplainLoss(outcome, err, output.String(), func() error { return diagnose(output.String()) })
}

// privateDirs names the private directories to programs that ignore HOME and TMPDIR.
func privateDirs(plan *runtime.Plan) []string {
	return []string{
		"TMPPREFIX=" + plan.Temp + "/zsh", // here-documents
		"xcrun_db=" + plan.Temp + "/xcrun_db",
		"CFFIXED_USER_HOME=" + plan.Home, // Foundation
		`JAVA_TOOL_OPTIONS=-Duser.home="` + strings.ReplaceAll(plan.Home, `"`, `"'"'"`) + `"`,
	}
}

// guestWait is how long the guest has to leave.
const guestWait = 2 * time.Second

// survey gathers what the profile needs beyond the plan.
func survey(plan *runtime.Plan) (boundary, error) {
	b := boundary{Plan: plan, reserved: plan.Baseline.Reserved()}
	self, err := os.Executable()
	if err == nil {
		b.guest, _, err = runtime.ResolvePath(self)
	}
	entries, listErr := os.ReadDir(plan.Roots.Workspace)
	b.rootNames = each(entries, fs.DirEntry.Name)
	return b, errors.Join(err, listErr)
}

// holdsFiles reports whether a standard stream is a file. Seatbelt judges even
// fstat by the file's path, so those travel through pipes.
func holdsFiles(job *runtime.Job) bool {
	return slices.ContainsFunc(job.PassedFiles(job.Start("", true)), func(file *os.File) bool {
		info, err := file.Stat()
		return err == nil && info.Mode().IsRegular()
	})
}

func launch(cmd *exec.Cmd, job *runtime.Job, start wire.Start) (*wire.Conn, error) {
	ours, theirs, err := runtime.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Env, cmd.Dir, cmd.WaitDelay = []string{"GOMAXPROCS=2"}, "/", guestWait
	cmd.ExtraFiles = slices.Concat([]*os.File{theirs}, job.PassedFiles(start), []*os.File{job.Journal.Lock()})
	// Away from the caller's terminal, so that Ctrl-C arrives once: through sbx.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		_ = ours.Close()
		return nil, err
	}
	return wire.Host(ours), nil
}

// proxy is the sandbox's one way out, on the host's loopback.
type proxy struct {
	url  string
	port uint16
	stop func()
}

func openProxy(ctx context.Context, job *runtime.Job, fail context.CancelCauseFunc) (proxy, error) {
	if user := job.Plan.UserProxy; user != nil {
		stop, err := job.StartUserProxy(ctx, fail)
		return proxy{user.URL.String(), user.Port, stop}, err
	}
	gate, err := job.NewGate()
	if err != nil {
		return proxy{}, err
	}
	listeners, err := listenOnLoopbacks()
	if err != nil {
		return proxy{}, fmt.Errorf("start the gate: %w", err)
	}
	for _, l := range listeners {
		go func() { _ = gate.Serve(l) }()
	}
	job.Step("gate is listening")
	addr := listeners[0].Addr().(*net.TCPAddr)
	return proxy{"http://" + addr.String(), uint16(addr.Port), func() { _ = gate.Close() }}, nil
}

// listenOnLoopbacks takes a port that is free on both, since the profile's
// "localhost" allows both.
func listenOnLoopbacks() ([]net.Listener, error) {
	for {
		v4, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		v6, err := net.ListenTCP("tcp6", &net.TCPAddr{IP: net.IPv6loopback, Port: v4.Addr().(*net.TCPAddr).Port})
		if err == nil {
			return []net.Listener{v4, v6}, nil
		} else if !errors.Is(err, syscall.EADDRINUSE) {
			return []net.Listener{v4}, nil // no IPv6 here
		}
		defer v4.Close() // only afterwards, so that the next port is another
	}
}
