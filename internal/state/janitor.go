package state

import (
	"io"
	"os"
	"os/exec"
)

// janitor is a detached process that waits on a pipe from this one. A line
// tells it what to do; end of file without one means that this process died.
type janitor struct {
	dir  string
	cmd  *exec.Cmd
	pipe io.WriteCloser
}

const (
	wordRemove = "remove" // only the run's directory is left
	wordUndo   = "undo"
)

func startJanitor(dir string, notices *os.File) (*janitor, error) {
	cmd, err := janitorCommand(dir)
	if err != nil {
		return nil, err
	}
	for _, file := range cmd.ExtraFiles {
		defer file.Close()
	}
	if notices != nil {
		cmd.Stderr = notices
	}
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &janitor{dir, cmd, pipe}, cmd.Start()
}

// say gives the last word to the janitor, or to a new one if it was killed.
// Failing that too, `sbx clean` stands in.
func (j *janitor) say(word string) {
	if j.tell(word) != nil {
		if successor, err := startJanitor(j.dir, nil); err == nil {
			_ = successor.tell(word)
		}
	}
}

func (j *janitor) tell(word string) error {
	_, err := io.WriteString(j.pipe, word+"\n")
	_ = j.pipe.Close()
	go func() { _ = j.cmd.Wait() }()
	return err
}
