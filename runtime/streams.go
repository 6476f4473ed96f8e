package runtime

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/internal/terminal"
	"github.com/sbx-run/sbx/internal/wire"
)

// TerminalRecord is the kind of journal record that terminal.Repair undoes.
const TerminalRecord = "terminal"

func (j *Job) stdioFiles() (files [3]*os.File) {
	files[0], _ = j.Stdin.(*os.File)
	files[1], _ = j.Stdout.(*os.File)
	files[2], _ = j.Stderr.(*os.File)
	return files
}

// routes passes only pipes, files and the null device. A directory would lead
// out of the sandbox, and a socket to the host's network.
func (j *Job) routes(passFiles bool) (routes [3]wire.Route) {
	null, _ := os.Stat(os.DevNull)
	var infos [3]fs.FileInfo
	for fd, file := range j.stdioFiles() {
		info, err := file.Stat()
		if err != nil {
			continue
		}
		infos[fd] = info
		if info.Mode()&fs.ModeCharDevice != 0 && terminal.Is(file) {
			routes[fd] = wire.OnTerminal
		} else if passFiles && (info.Mode().IsRegular() && !j.Plan.View.PipesOnly || info.Mode()&fs.ModeNamedPipe != 0 || sameFile(info, null)) {
			routes[fd] = wire.Passed
		}
	}
	if routes[2] == wire.Streamed && (sameFile(infos[1], infos[2]) || sameWriter(j.Stdout, j.Stderr)) {
		routes[2] = wire.WithStdout
	}
	return routes
}

func sameWriter(a, b io.Writer) (same bool) {
	defer func() { _ = recover() }() // not every type can be compared
	return a == b
}

// PassedFiles returns the files that start's routes pass, and nil for the
// others, in the order of wire.FileStdin and what follows it.
func (j *Job) PassedFiles(start wire.Start) []*os.File {
	files := j.stdioFiles()
	for fd, route := range start.Stdio {
		if route != wire.Passed {
			files[fd] = nil
		}
	}
	return files[:]
}

// streams carries the standard streams that the command does not hold itself.
type streams struct {
	job      *Job
	guest    *wire.Conn
	routes   [3]wire.Route
	terminal *terminal.Terminal // nil without one
	drained  chan error
	ending   atomic.Bool // see endWhenQuiet
}

func (j *Job) openStreams(guest *wire.Conn, start *wire.Start) *streams {
	s := &streams{job: j, guest: guest, routes: start.Stdio, drained: make(chan error, 1)}
	files := j.stdioFiles()
	for fd, route := range s.routes {
		if route != wire.OnTerminal {
			files[fd] = nil
		}
	}
	if s.terminal = terminal.New(files[0], files[1], files[2]); s.terminal != nil {
		start.Size, start.RawOutput = wire.Size(s.terminal.Size()), !s.terminal.TakesOutput()
		s.terminal.OnRaw = func(modes terminal.Modes) func() {
			if restored, err := j.Journal.Record(TerminalRecord, modes); err == nil {
				return restored
			}
			return func() {}
		}
	}
	return s
}

// start is called once the command runs, so that a sandbox that fails to
// start leaves the caller's input unread.
func (s *streams) start() {
	if s.routes[0] == wire.Streamed {
		go func() {
			input := s.guest.Channel(wire.Stdin)
			if s.job.Stdin != nil {
				_ = wire.Copy(input, s.job.Stdin)
			}
			_ = input.CloseWrite()
		}()
	}
	outputs := map[wire.Channel]io.Writer{}
	if s.routes[1] == wire.Streamed {
		outputs[wire.Stdout] = s.job.Stdout
	}
	if s.routes[2] == wire.Streamed {
		outputs[wire.Stderr] = s.job.Stderr
	}
	if s.terminal != nil {
		s.terminal.Attach(s.guest.Channel(wire.Terminal))
		outputs[wire.Terminal] = s.terminal
	}
	var copying sync.WaitGroup
	var errs [wire.Terminal + 1]error
	for channel, w := range outputs {
		copying.Go(func() { errs[channel] = s.copyOutput(w, s.guest.Channel(channel)) })
	}
	go func() {
		copying.Wait()
		s.drained <- errors.Join(errs[:]...)
	}()
}

// copyOutput closes the stream when its reader has gone, so that the command
// meets a broken pipe as it would outside.
func (s *streams) copyOutput(w io.Writer, output *wire.Stream) error {
	if w == nil {
		w = io.Discard
	}
	err := wire.Copy(w, untilQuiet{output, &s.ending})
	if err != nil {
		_ = output.Close()
	}
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, io.ErrClosedPipe) || errors.Is(err, syscall.EIO) {
		return nil
	}
	return err
}

// quiet is how long an output must be silent to count as ended.
const quiet = 500 * time.Millisecond

// endWhenQuiet stops waiting for an end of file that a survivor may hold back.
func (s *streams) endWhenQuiet() {
	s.ending.Store(true)
	for _, channel := range []wire.Channel{wire.Stdout, wire.Stderr, wire.Terminal} {
		_ = s.guest.Channel(channel).SetReadDeadline(time.Now().Add(quiet))
	}
}

type untilQuiet struct {
	output *wire.Stream
	ending *atomic.Bool
}

func (u untilQuiet) Read(p []byte) (int, error) {
	if u.ending.Load() {
		_ = u.output.SetReadDeadline(time.Now().Add(quiet))
	}
	n, err := u.output.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = io.EOF
	}
	return n, err
}

func (s *streams) close() { s.terminal.Restore() }
