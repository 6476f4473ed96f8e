package appcontainer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/windows"

	"github.com/sbx-run/sbx/internal/winproc"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/runtime"
)

// ownProcesses are in the job besides the command's: the guest and its console's host.
const ownProcesses = 2

// sandbox is a running guest.
type sandbox struct {
	job   *runtime.Job
	tree  *winproc.Tree
	guest *wire.Conn
	// output waits for the guest to end, and returns what it printed.
	output func() string
}

func launch(job *runtime.Job, executable string, container *winproc.Container) (*sandbox, error) {
	printed, prints, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer prints.Close()
	s := &sandbox{job: job, output: collect(printed)}
	files, release, err := winproc.Inheritable(append(job.PassedFiles(job.Start("", true)), prints)...)
	if err != nil {
		return nil, err
	}
	defer release()
	ours, theirs, err := connectedPipe()
	if err != nil {
		return nil, fmt.Errorf("make a named pipe: %w", err)
	}
	defer windows.CloseHandle(theirs) //nolint:errcheck // the guest has its own

	policy := job.Plan.Policy
	spec := winproc.Spec{
		Dir: job.Plan.Temp, Container: container, OwnConsole: true,
		// Windows makes no container's process without LOCALAPPDATA. The last has
		// the guest look for the command on PATH only, as it does elsewhere.
		Env:     slices.Concat(systemEnv(), hostVariables("LOCALAPPDATA"), []string{"GOMAXPROCS=2", "NoDefaultCurrentDirectoryInExePath=1"}),
		Stdio:   [3]windows.Handle{2: files[3]},
		Inherit: append([]windows.Handle{theirs}, files[:3]...),
		Limits:  winproc.Limits{Memory: policy.Memory, CPUs: policy.CPUs},
	}
	if policy.PIDs > 0 {
		spec.Limits.Processes = policy.PIDs + ownProcesses
	}
	transport := fmt.Sprintf(wire.OverHandles, theirs, files[0], files[1], files[2])
	if spec.Program, err = winproc.Command(executable, []string{executable, wire.GuestMode, transport}); err == nil {
		s.tree, err = winproc.Start(spec)
	}
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	s.guest = wire.Host(ours)
	job.Step("guest started")
	return s, nil
}

func collect(printed *os.File) func() string {
	var output bytes.Buffer
	var copying sync.WaitGroup
	copying.Go(func() {
		_, _ = io.CopyN(&output, printed, 64<<10)
		_ = printed.Close()
	})
	return func() string {
		copying.Wait()
		return output.String()
	}
}

// connectedPipe opens both ends of a named pipe that has room for no other. The
// guest inherits its end, so the pipe need not admit the container by name.
func connectedPipe() (ours *os.File, theirs windows.Handle, err error) {
	const buffer = 256 << 10
	name := windows.StringToUTF16Ptr(`\\.\pipe\sbx-run-` + rand.Text())
	// Overlapped, or a waiting read would hold up every write.
	server, err := windows.CreateNamedPipe(name, windows.PIPE_ACCESS_DUPLEX|windows.FILE_FLAG_OVERLAPPED|windows.FILE_FLAG_FIRST_PIPE_INSTANCE,
		windows.PIPE_TYPE_BYTE|windows.PIPE_REJECT_REMOTE_CLIENTS, 1, buffer, buffer, 0, nil)
	if err != nil {
		return nil, 0, err
	}
	theirs, err = windows.CreateFile(name, windows.GENERIC_READ|windows.GENERIC_WRITE, 0, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_OVERLAPPED, 0)
	if err != nil {
		return nil, 0, errors.Join(err, windows.CloseHandle(server))
	}
	if err := windows.SetHandleInformation(theirs, windows.HANDLE_FLAG_INHERIT, windows.HANDLE_FLAG_INHERIT); err != nil {
		return nil, 0, errors.Join(err, windows.CloseHandle(server), windows.CloseHandle(theirs))
	}
	return os.NewFile(uintptr(server), "wire"), theirs, nil
}

func (s *sandbox) supervise(ctx context.Context, fail context.CancelCauseFunc) (runtime.Outcome, error) {
	outcome, err := s.run(ctx, fail)
	if killErr := s.tree.Kill(); killErr != nil {
		return outcome, errors.Join(err, killErr)
	}
	outcome.Limit, outcome.Hint = s.tree.LimitReached(), startHint(s.job.Argv, outcome.Code, inServiceSession())
	if _, lost := errors.AsType[*runtime.GuestLostError](err); !lost {
		return outcome, err
	}
	// A process that Windows cannot load prints nothing.
	status, _ := s.tree.Wait()
	output := strings.TrimSpace(fmt.Sprintf("%s\nthe guest's exit status is %#x", s.output(), status))
	return runtime.ExplainLoss(outcome, err, output, func() error { return cannotStart(output) })
}

func inServiceSession() bool {
	var session uint32
	return windows.ProcessIdToSessionId(windows.GetCurrentProcessId(), &session) == nil && session == 0
}

func (s *sandbox) run(ctx context.Context, fail context.CancelCauseFunc) (runtime.Outcome, error) {
	job := s.job
	// Nothing else would interrupt the wait for a guest that hangs as it loads.
	settled := context.AfterFunc(ctx, func() { _ = s.guest.Close() })
	proxy, port, err := s.listen()
	var trial []wire.Attempt
	if err == nil {
		trial, err = s.relayTrial()
	}
	if !settled() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return runtime.Outcome{}, err
	}
	proxyURL := "http://" + proxy.Addr().String()
	if user := job.Plan.UserProxy; user != nil {
		stop, err := job.StartUserProxy(ctx, fail)
		if err != nil {
			return runtime.Outcome{}, err
		}
		defer stop()
		go forward(proxy, user.Port)
		relayed := *user.URL
		relayed.Host = "localhost:" + strconv.Itoa(int(port))
		proxyURL = relayed.String()
	} else {
		gate, err := job.NewGate()
		if err != nil {
			return runtime.Outcome{}, err
		}
		defer gate.Close()
		go func() { _ = gate.Serve(proxy) }()
	}
	start := job.Start(proxyURL, true)
	start.Trial = trial
	if start.Env, err = commandEnv(job.Plan, start.Env, port); err != nil {
		return runtime.Outcome{}, fmt.Errorf("prepare the sandbox's home: %w", err)
	}
	return job.Supervise(ctx, s.guest, start)
}

// listen has the guest listen on a free port. Loopback works only between the
// container's own processes, so each connection travels on over the pipe.
func (s *sandbox) listen() (net.Listener, uint16, error) {
	l, err := s.guest.Listen(0)
	if err == nil {
		return l, uint16(l.Addr().(*net.TCPAddr).Port), nil
	}
	select {
	case <-s.guest.Done():
		return nil, 0, &runtime.GuestLostError{Err: err}
	default:
		return nil, 0, cannotStart("listen on its loopback: " + err.Error())
	}
}

func forward(l net.Listener, port uint16) {
	_ = network.Forward(l, func() (net.Conn, error) { return wire.DialLoopback(port) })
}

// relayTrial sends the self-test's allowed connection the way that the gate's
// go. The host's listener has its port number, so the relay takes another.
func (s *sandbox) relayTrial() ([]wire.Attempt, error) {
	trial := slices.Clone(s.job.Trial)
	for i, attempt := range trial {
		target, err := netip.ParseAddrPort(attempt.Target)
		if err != nil || !slices.Contains(s.job.Plan.Policy.HostPorts, target.Port()) {
			continue
		}
		l, _, err := s.listen()
		if err != nil {
			return nil, err
		}
		go forward(l, target.Port())
		trial[i].Target = l.Addr().String()
	}
	return trial, nil
}

func (s *sandbox) close() {
	_ = s.guest.Close()
	s.tree.Close()
}
