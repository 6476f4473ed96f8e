// Command embedder is a program that uses the Go API. The conformance suite
// builds it as a module of its own, and runs one scenario at a time.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/sandbox"
)

func main() {
	sandbox.Main()

	scenarios := map[string]func(*sandbox.Sandbox, []string){
		"acceptance": acceptance, "snapshots": snapshots, "concurrent": concurrent,
		"cancel": cancellation, "flood": flood, "steady": steady, "reuse": reuse,
	}
	s := must(sandbox.New(sandbox.Config{Engine: os.Getenv("SBX_ENGINE"), Policy: profiles.Policy{}}))
	scenarios[os.Args[1]](s, os.Args[2:])
	expect(s.Close() == nil, "Close failed")
	fmt.Println("passed")
}

func must[T any](value T, err error) T {
	expect(err == nil, "%v", err)
	return value
}

func expect(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

func sh(s *sandbox.Sandbox, line string) sandbox.Captured {
	return must(s.Exec(context.Background(), sandbox.Script{Line: line}))
}

func succeeds(c sandbox.Captured, stdout string) {
	expect(c.ExitCode == 0 && strings.Contains(c.Stdout, stdout), "want success and %q, got %+v", stdout, c)
}

func fails(c sandbox.Captured, why string) {
	expect(c.ExitCode != 0 && strings.Contains(c.Stderr, why), "want a failure with %q, got %+v", why, c)
}
