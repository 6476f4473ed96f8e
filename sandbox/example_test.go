package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/sandbox"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	os.Exit(m.Run())
}

func ExampleSandbox_Exec() {
	s, err := sandbox.New(sandbox.Config{Workspace: "."})
	if err != nil {
		log.Panic(err)
	}
	defer s.Close()

	captured, err := s.Exec(context.Background(), sandbox.Script{Line: "echo built; exit 3"})
	if err != nil {
		log.Panic(err, "\n", sandbox.Hint(err))
	}
	fmt.Print(captured.Stdout)
	fmt.Println(captured.ExitCode, captured.TimedOut, captured.Truncated)
	// Output:
	// built
	// 3 false false
}

func ExampleSandbox_Run() {
	s, err := sandbox.New(sandbox.Config{Policy: profiles.Policy{Env: []string{"GREETING=hello"}}})
	if err != nil {
		log.Panic(err)
	}
	defer s.Close()

	if _, err := s.Run(context.Background(), sandbox.Command{Args: []string{"printenv", "GREETING"}, Stdout: os.Stdout}); err != nil {
		log.Panic(err)
	}
	// Output: hello
}

func ExampleSandbox_Grant() {
	s, err := sandbox.New(sandbox.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer s.Close()

	reviewed := s.Digest()
	if _, err := s.Grant(reviewed, "docs.test"); err != nil {
		log.Panic(err)
	}
	// The policy has changed since it was reviewed.
	_, err = s.Grant(reviewed, "other.test")
	_, stale := errors.AsType[*sandbox.StaleDigestError](err)
	fmt.Println(stale, s.Policy().Allow)
	// Output: true [docs.test]
}
