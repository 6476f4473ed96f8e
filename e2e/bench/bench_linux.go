package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sbx-run/sbx/e2e/lab"
)

// bench is the login in which one row is measured.
type bench struct {
	*lab.Login
	settings
	engine string
	undo   []func()
}

// A wrapper is a way to run a command: in one of the sandboxes, or in none.
type wrapper struct {
	name   string
	prefix []string
}

var unsandboxed = wrapper{name: "direct"}

func sbx(flags ...string) wrapper {
	return wrapper{"sbx", slices.Concat([]string{"sbx", "run"}, flags, []string{"--"})}
}

func (w wrapper) named(name string) wrapper { return wrapper{name, w.prefix} }

func (w wrapper) wrap(args ...string) []string { return slices.Concat(w.prefix, args) }

// each makes a contender of each wrapper, which measure samples with args inside it.
func each(wrappers []wrapper, measure func(args ...string) float64, args ...string) []contender {
	var all []contender
	for _, w := range wrappers {
		all = append(all, contender{w.name, func() float64 { return measure(w.wrap(args...)...) }})
	}
	return all
}

// size scales an amount of work down for -quick.
func (b *bench) size(n int) int {
	if b.quick {
		return max(n/100, 1)
	}
	return n
}

func (b *bench) count(n int) string { return strconv.Itoa(b.size(n)) }

func (b *bench) command(args ...string) *exec.Cmd { return b.Command(args[0], args[1:]...) }

func (b *bench) shell(script string) string { return b.output("sh", "-ec", script) }

func (b *bench) output(args ...string) string {
	var stdout strings.Builder
	cmd := b.command(args...)
	cmd.Stdout = &stdout
	b.timeCommand(cmd)
	return stdout.String()
}

// wall is the time that a command takes.
func (b *bench) wall(args ...string) float64 { return b.timeCommand(b.command(args...)) }

func (b *bench) timeCommand(cmd *exec.Cmd) float64 {
	// A file, not a pipe, whose reader would wait for a janitor too.
	stderr := get(os.CreateTemp("/run", "stderr"))
	defer os.Remove(stderr.Name())
	defer stderr.Close()
	if cmd.Stderr == nil {
		cmd.Stderr = stderr
	}
	return timed(func() {
		if err := cmd.Run(); err != nil {
			must(fmt.Errorf("%.300q: %w\n%.2000s", strings.Join(cmd.Args, " "), err, get(os.ReadFile(stderr.Name()))))
		}
	})
}

func timed(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds() * 1000
}

// figure is the number that a command prints.
func (b *bench) figure(args ...string) float64 {
	return get(strconv.ParseFloat(strings.TrimSpace(b.output(args...)), 64))
}

// peak is the peak resident size of a command's largest process. A direct child
// would start with this program's own peak, so a small one stands between.
func (b *bench) peak(args ...string) float64 {
	file := filepath.Join(b.Home, "peak")
	b.wall(append([]string{"time", "-f", "%M", "-o", file}, args...)...)
	return get(strconv.ParseFloat(string(bytes.TrimSpace(get(os.ReadFile(file)))), 64)) / 1000
}

// footprint is the proportional size of all processes around a command, which
// prints a line when it is ready to be measured and ends with its input.
func (b *bench) footprint(args ...string) (total float64) {
	cmd := b.command(args...)
	stdin, stdout := get(cmd.StdinPipe()), get(cmd.StdoutPipe())
	cmd.Stderr = os.Stderr
	must(cmd.Start())
	_, err := bufio.NewReader(stdout).ReadString('\n')
	for _, p := range b.Processes() {
		rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.PID))
		if _, rest, ok := bytes.Cut(rollup, []byte("\nPss:")); ok && !strings.HasPrefix(p.Args, loadName) {
			total += get(strconv.ParseFloat(string(bytes.Fields(rest)[0]), 64)) / 1000
		}
	}
	must(stdin.Close())
	must(cmd.Wait())
	must(err)
	return total
}

// write makes a file of the user's, at a path relative to home.
func (b *bench) write(name, content string) string {
	path := filepath.Join(b.Home, name)
	cmd := b.command("sh", "-ec", `mkdir -p "${1%/*}"; cat > "$1"`, "sh", path)
	cmd.Stdin = strings.NewReader(content)
	b.timeCommand(cmd)
	return path
}
