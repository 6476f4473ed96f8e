package runtime

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/windows"

	"github.com/sbx-run/sbx/internal/winproc"
)

// startShell runs a trusted line through cmd.exe, in a job that dies with this
// process. wait says how it ended, and kill ends the job.
func startShell(line, dir string, output io.Writer) (wait func() string, kill func(), err error) {
	program, err := winproc.Shell(line)
	if err != nil {
		return nil, nil, err
	}
	printed, prints, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer prints.Close()
	var copying sync.WaitGroup
	copying.Go(func() {
		_, _ = io.Copy(output, printed)
		_ = printed.Close()
	})
	handles, release, err := winproc.Inheritable(nil, prints, prints)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	tree, err := winproc.Start(winproc.Spec{
		Program: program, Dir: dir, Stdio: [3]windows.Handle(handles), OwnConsole: true,
		// Otherwise cmd.exe prefers the workspace's node.cmd to the node on PATH.
		Env: append(os.Environ(), "NoDefaultCurrentDirectoryInExePath=1"),
	})
	if err != nil {
		return nil, nil, err
	}
	ended := sync.OnceValue(func() string {
		status, err := tree.Wait()
		_ = tree.Kill()
		copying.Wait()
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint("exit status ", status)
	})
	return ended, sync.OnceFunc(func() {
		_ = tree.Kill()
		ended()
		tree.Close()
	}), nil
}
