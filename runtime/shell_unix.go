//go:build unix

package runtime

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// tetherScript runs a line, and kills its whole process group once descriptor
// 3 closes, which also happens when sbx is killed.
const tetherScript = `(read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec /bin/sh -c "$1" 3<&-`

// startShell runs a trusted line through the host's shell, in its own process
// group. wait says how it ended, and kill ends the group.
func startShell(line, dir string, output io.Writer) (wait func() string, kill func(), err error) {
	held, tether, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer held.Close()
	cmd := exec.Command("/bin/sh", "-c", tetherScript, "sbx-proxy", line)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = dir, output, output, []*os.File{held}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = 100 * time.Millisecond
	if err := cmd.Start(); err != nil {
		_ = tether.Close()
		return nil, nil, err
	}
	wait = func() string {
		_ = cmd.Wait()
		return cmd.ProcessState.String()
	}
	kill = func() {
		_ = tether.Close()
		_ = cmd.Process.Kill()
	}
	return wait, kill, nil
}
