//go:build unix

package state

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// waitScript does the janitor's waiting, because a shell starts in a fifth of
// the time that sbx does and most runs leave only their directory. Told
// that, or anything, it lets go of standard error, whose reader would wait for it.
const waitScript = `trap '' HUP INT TERM PIPE; read -r word && exec 2>/dev/null; ` +
	`[ "$word" = ` + wordRemove + ` ] && /bin/rm -rf -- "$3" || exec "$@"`

func janitorCommand(dir string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var files []*os.File
	if runtime.GOOS == "linux" {
		// By descriptor, so that it runs this very program even if the file is replaced.
		program, err := os.Open("/proc/self/exe")
		if err != nil {
			return nil, err
		}
		self, files = "/proc/self/fd/3", []*os.File{program}
	}
	cmd := exec.Command("/bin/sh", "-c", waitScript, "sbx-janitor", self, JanitorMode, dir)
	cmd.Dir, cmd.ExtraFiles = "/", files
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, nil
}

// awaitWaking has nothing to wait for, since waitScript already has.
func awaitWaking() {}

func lock(journal *os.File, wait bool) error {
	how := syscall.LOCK_EX
	if !wait {
		how |= syscall.LOCK_NB
	}
	err := syscall.Flock(int(journal.Fd()), how)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errLive
	}
	return err
}

// unlock takes the lock from the processes that inherited it too.
func unlock(journal *os.File) { _ = syscall.Flock(int(journal.Fd()), syscall.LOCK_UN) }
