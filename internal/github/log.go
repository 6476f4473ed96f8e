package github

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// Log is the step's log, once it has stopped obeying workflow commands.
type Log struct{ marked []os.FileInfo }

// StopCommands makes the runner ignore workflow commands until the step ends.
//
// The runner reads each of the step's two pipes in a thread of its own, and
// both feed one parser. Only the order within a pipe is kept. So the marker goes
// into both pipes, ahead of anything that the command prints; and commands are
// never resumed, since that could overtake lines that wait in the other pipe,
// in a pipeline, or in another sandbox. The next step gets a new parser.
//
// The marker is written to the runner's pipes themselves, so it is in no file,
// pipeline or substitution that takes sbx's output. Where those cannot be
// found, it goes to standard error.
func StopCommands() (Log, error) {
	pipes, err := openLogPipes()
	for _, pipe := range pipes {
		defer pipe.Close()
	}
	if len(pipes) == 0 {
		pipes = []*os.File{os.Stderr}
	}
	// To resume, a command's name must equal the token. The runner ends a name at
	// the first space, so even one who knew this token could not use it.
	// The first newline ends any line that is half written.
	marker := "\n::stop-commands::sbx " + rand.Text() + "\n"
	var log Log
	for _, pipe := range pipes {
		_, writeErr := pipe.WriteString(marker)
		info, statErr := pipe.Stat()
		err = errors.Join(err, writeErr, statErr)
		log.marked = append(log.marked, info)
	}
	if err != nil {
		return log, fmt.Errorf("stop the runner's workflow commands: %w", err)
	}
	return log, nil
}

// Streams returns the writers to give a command in place of sbx's own outputs.
// It must not hold a file with a marker in it: whoever has a pipe's writing end
// can reopen it for reading, and take the marker out before the runner has.
func (l Log) Streams() (stdout, stderr io.Writer) {
	type notAFile struct{ io.Writer }
	streams := [2]io.Writer{os.Stdout, os.Stderr}
	var infos [2]os.FileInfo
	for i, file := range []*os.File{os.Stdout, os.Stderr} {
		infos[i], _ = file.Stat()
		for _, marked := range l.marked {
			if os.SameFile(infos[i], marked) && marked.Mode()&os.ModeCharDevice == 0 {
				streams[i] = notAFile{file}
			}
		}
	}
	if os.SameFile(infos[0], infos[1]) {
		streams[1] = streams[0] // keeps the order between them
	}
	return streams[0], streams[1]
}

// Inert keeps a line that starts with other text from holding a workflow command
// of the older form, ##[name], which counts anywhere in a line. The runner's
// search skips some invisible characters, so the brackets are what is changed.
func Inert(line string) string {
	before, after, found := strings.Cut(line, "#")
	if !found {
		return line
	}
	return before + "#" + strings.ReplaceAll(after, "[", `\x5b`)
}
