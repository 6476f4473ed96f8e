package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/shlex"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
)

// UserProxyDeadline is how long the user's proxy has to start listening.
const UserProxyDeadline = 15 * time.Second

// UserProxy is the user's own proxy, which stands in for the gate.
type UserProxy struct {
	// Command is as the user wrote it. Words is Command split, with variables
	// expanded within each word.
	Command string
	Words   []string
	// URL names localhost, and Port is its port.
	URL  *url.URL
	Port uint16
	// Upstream holds the caller's proxy variables that name another machine.
	// They are for the proxy command only.
	Upstream []string
	NoProxy  string
}

func newUserProxy(command string) (*UserProxy, error) {
	if command == "" {
		return nil, nil
	}
	words, err := shlex.Split(command)
	if err != nil || len(words) == 0 {
		return nil, fmt.Errorf("--proxy-command %q: %w", command, cmp.Or(err, errors.New("no command")))
	}
	for i, word := range words {
		words[i] = os.ExpandEnv(word)
	}
	proxy := &UserProxy{Command: command, Words: words, NoProxy: cmp.Or(os.Getenv("NO_PROXY"), os.Getenv("no_proxy"))}
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"} {
		value := os.Getenv(name)
		u, err := url.Parse(value)
		if err == nil && (u.Hostname() == "localhost" || u.Hostname() == "127.0.0.1") {
			proxy.URL = cmp.Or(proxy.URL, u)
		} else if value != "" {
			proxy.Upstream = append(proxy.Upstream, name+"="+value)
		}
	}
	proxy.URL = cmp.Or(proxy.URL, &url.URL{Scheme: "http", Host: "localhost:8877"})
	port, err := strconv.ParseUint(cmp.Or(proxy.URL.Port(), "80"), 10, 16)
	if err != nil {
		return nil, fmt.Errorf("the port in the proxy variable %s: %w", proxy.URL.Redacted(), err)
	}
	proxy.Port = uint16(port)
	return proxy, nil
}

// namedFiles returns the workspace's files that the command line names.
func (u *UserProxy) namedFiles(dir, workspace string) []string {
	var files []string
	words := u.Words
	if filepath.Separator == '\\' {
		// To cmd.exe a backslash escapes nothing.
		words, _ = shlex.Split(filepath.ToSlash(u.Command))
	}
	for _, word := range words {
		_, value, _ := strings.Cut(word, "=")
		for _, path := range []string{word, value} {
			if path = filepath.Clean(path); !filepath.IsAbs(path) {
				path = filepath.Join(dir, path)
			}
			if path != dir && path != workspace && Within(path, workspace) {
				files = append(files, path)
			}
		}
	}
	return files
}

// ProxyOutput takes what a proxy or another helper prints: it shows under
// --debug, and its end goes into the error if the helper fails.
type ProxyOutput struct {
	// Name is the helper's, if it is not the proxy.
	Name string
	// Step is the job's.
	Step func(format string, args ...any)

	mu   sync.Mutex
	tail []byte
}

func (o *ProxyOutput) Write(p []byte) (int, error) {
	const keep = 2048
	for line := range strings.Lines(string(p)) {
		o.Step("%s: %s", cmp.Or(o.Name, "proxy"), strings.TrimRight(line, "\r\n"))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tail = append(o.tail, p...)
	o.tail = o.tail[max(0, len(o.tail)-keep):]
	return len(p), nil
}

// Tail returns the end of the output.
func (o *ProxyOutput) Tail() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.TrimSpace(string(o.tail))
}

// Failed returns the error for a helper of which what is true, such as "exited".
func (o *ProxyOutput) Failed(what string) error {
	if output := o.Tail(); output != "" {
		what += "; its output:\n" + output
	}
	return hint.Errorf("see all that it prints with --debug", "the %s %s", cmp.Or(o.Name, "proxy"), what)
}

// StartUserProxy runs the user's proxy on the host, for a native engine, and
// waits until it listens. If it dies later, fail gets the reason.
func (j *Job) StartUserProxy(ctx context.Context, fail context.CancelCauseFunc) (stop func(), err error) {
	proxy := j.Plan.UserProxy
	listens := func() bool {
		conn, err := wire.DialLoopback(proxy.Port)
		return err == nil && conn.Close() == nil
	}
	if listens() {
		return nil, hint.Errorf("stop what listens there, or use a container engine", "the proxy's port %d is already in use", proxy.Port)
	}
	output := &ProxyOutput{Step: j.Step}
	wait, kill, err := startShell(proxy.Command, j.Plan.Dir, output)
	if err != nil {
		return nil, fmt.Errorf("start the proxy command: %w", err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		fail(output.Failed(fmt.Sprintf("exited (%s), so the sandbox was stopped", wait())))
	}()
	stop = func() {
		kill()
		<-exited
	}
	deadline := time.After(UserProxyDeadline)
	for !listens() {
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-deadline:
			err = output.Failed(fmt.Sprintf("did not listen on port %d within %s", proxy.Port, UserProxyDeadline))
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		stop()
		return nil, err
	}
	j.Step("proxy command is listening")
	return stop, nil
}
