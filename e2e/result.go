package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
)

// A Result is how a command ended. Its checks can be chained, and the first
// that fails ends the case and shows the command with its output.
type Result struct {
	Status         int // 128+n if signal n killed it
	Stdout, Stderr string

	c       *Case
	command string
}

func (r Result) fail(format string, args ...any) {
	r.c.Helper()
	r.c.Fatalf("%s\ncommand: %.2000s\nstatus: %d\nstdout:\n%.4000s\nstderr:\n%.4000s",
		fmt.Sprintf(format, args...), r.command, r.Status, r.Stdout, r.Stderr)
}

// Check is any other check: want describes what ok stands for.
func (r Result) Check(ok bool, want string, args ...any) Result {
	r.c.Helper()
	if !ok {
		r.fail("want "+want, args...)
	}
	return r
}

// OK checks for status 0.
func (r Result) OK() Result { r.c.Helper(); return r.Exit(0) }

// Exit checks the status.
func (r Result) Exit(status int) Result {
	r.c.Helper()
	return r.Check(r.Status == status, "status %d", status)
}

// Fails checks that the command itself failed, not sbx, and that stderr says why.
func (r Result) Fails(why string) Result {
	r.c.Helper()
	return r.Check(r.Status != 0 && r.Status != 125, "the command's own failure").ErrHas(why)
}

// Refused checks that sbx itself refused, with an error that has all the texts.
func (r Result) Refused(texts ...string) Result {
	r.c.Helper()
	return r.Exit(125).ErrHas("sbx: error: ").ErrHas(texts...)
}

// Out checks the whole standard output.
func (r Result) Out(text string) Result {
	r.c.Helper()
	return r.Check(r.Stdout == text, "stdout %.2000q", text)
}

// Quiet checks that the standard error is empty.
func (r Result) Quiet() Result { r.c.Helper(); return r.Check(r.Stderr == "", "no stderr") }

// OutHas checks that the standard output has all the texts.
func (r Result) OutHas(texts ...string) Result {
	r.c.Helper()
	for _, text := range texts {
		r.Check(strings.Contains(r.Stdout, text), "%q in stdout", text)
	}
	return r
}

// ErrHas checks that the standard error has all the texts.
func (r Result) ErrHas(texts ...string) Result {
	r.c.Helper()
	for _, text := range texts {
		r.Check(strings.Contains(r.Stderr, text), "%q in stderr", text)
	}
	return r
}

// Lacks checks that neither stream has any of the texts.
func (r Result) Lacks(texts ...string) Result {
	r.c.Helper()
	for _, text := range texts {
		r.Check(!strings.Contains(r.Stdout+r.Stderr, text), "no %q in the output", text)
	}
	return r
}

// JSON decodes the standard output.
func (r Result) JSON(into any) Result {
	r.c.Helper()
	err := json.Unmarshal([]byte(r.Stdout), into)
	return r.Check(err == nil, "JSON in stdout: %v", err)
}
