package e2e

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

// Lab is the lab that the suite runs in.
var Lab *lab.Lab

// Prepare holds steps to run before the lab closes, such as building a helper
// program. A test file adds to it in an init function. See [lab.Options].
var Prepare = []func() error{lab.BuildSbx}

type login struct{ *lab.Login }

// Main runs the suite and returns its exit status.
func Main(m *testing.M) int {
	// Without its log of inputs, go test does not cache a result. It cannot know that sbx changed.
	os.Args = slices.DeleteFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile=") })
	prepare := func() error {
		// Suites that start at once from one checkout build into the same directory.
		turn, err := os.Open(".")
		if err != nil {
			return err
		}
		defer turn.Close()
		if err := syscall.Flock(int(turn.Fd()), syscall.LOCK_EX); err != nil {
			return err
		}
		for _, step := range Prepare {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	}
	return lab.Main(lab.Options{Prepare: prepare}, func(l *lab.Lab) int {
		Lab = l
		if err := l.Install("sbx", os.Getenv(lab.BinaryVar)); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		_ = flag.Set("test.parallel", "4") // Cases mostly wait. The command line is parsed later, and wins.
		return m.Run()
	})
}

func newLogin(t *testing.T, engine string, root bool) *login {
	t.Helper()
	uid := lab.UID
	if root {
		uid = 0
	}
	g, err := Lab.NewLogin(engine, uid)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := g.AwaitClean(Patience / 2); err != nil {
			t.Error(err)
		}
		if err := g.Close(); err != nil {
			t.Error(err)
		}
	})
	return &login{g}
}

// IsRoot reports whether the case runs as root.
func (g *login) IsRoot() bool { return g.UID == 0 }

func (g *login) own(path string) error { return os.Lchown(path, g.UID, g.UID) }

func sbxPath() string { return lab.Bin + "/sbx" }

func exitStatus(state *os.ProcessState) int { return lab.Status(state) }

// EachUser is like [Each], and runs body as root too on the engines that root can use.
func EachUser(t *testing.T, body func(*Case)) {
	t.Helper()
	Each(t, body)
	for _, engine := range Engines() {
		if engine != lab.PodmanRootless {
			spawn(t, engine+"-as-root", engine, true, body)
		}
	}
}

// NoLeftovers waits until nothing is left of the case's runs. Other cases keep
// the daemon busy, so the 5 s that sbx promises are checked by one that runs alone.
func (c *Case) NoLeftovers() {
	c.Helper()
	c.Must(c.AwaitClean(Patience / 2))
}

// Domain returns a name that only this case uses, such as ok.c12.test for "ok".
func (c *Case) Domain(label string) string { return fmt.Sprintf("%s.c%d.test", label, c.ID) }

// Server returns a server with no open port, until the case ends. Cases that
// use the same name take turns, so prefer [Case.Domain].
func (c *Case) Server(names ...string) *lab.Server {
	server := Lab.NewServer(names...)
	c.Cleanup(server.Close)
	return server
}

// Origin returns a running [lab.Server.Origin] named c.Domain(label).
func (c *Case) Origin(label string) *lab.Server { return c.Server(c.Domain(label)).Origin() }
