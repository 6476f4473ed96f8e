package guest

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/cgroup"
	"github.com/sbx-run/sbx/internal/wire"
)

// harden does the part of the confinement that needs no instructions.
func harden() error {
	// Anywhere else, killing "everyone" would reach beyond the sandbox.
	if os.Getpid() != 1 {
		return errors.New("the guest is not the first process of its own PID namespace")
	}
	// This keeps confined's thread from being the one that /proc/1 stands for.
	runtime.LockOSThread()
	// The command runs as the same user, and must not trace the guest or open its descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("make the guest non-dumpable: %w", err)
	}
	return filterSyscalls()
}

// everyone is every process of the PID namespace but the guest.
func everyone(int) int { return -1 }

// confined calls do on a thread of its own under Landlock, which a child
// inherits. The rest of the guest stays outside, beyond the command's signals.
func confined(start *wire.Start, do func() error) error {
	if start.Limited {
		reserveThreads()
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := restrictThread(start)
		if err == nil {
			err = do()
		}
		result <- err
		select {} // the thread must never be reused
	}()
	return <-result
}

// reserveThreads starts the guest's share of the pids limit now. Go aborts if
// it cannot start a thread later, when the command has taken them all.
func reserveThreads() {
	var holding sync.WaitGroup
	release := make(chan struct{})
	defer close(release)
	for range cgroup.GuestTasks {
		if tasks, _ := os.ReadDir("/proc/self/task"); len(tasks) >= cgroup.GuestTasks {
			return
		}
		holding.Add(1)
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			holding.Done()
			<-release
		}()
		holding.Wait()
	}
}

// limitReached reads a container's own cgroup, which is gone by the time the
// host side could look.
func limitReached(start *wire.Start) string {
	if !start.Limited {
		return ""
	}
	return cgroup.LimitReached("/sys/fs/cgroup", "/sys/fs/cgroup/memory", "/sys/fs/cgroup/pids")
}

// lendSockets answers each byte on wire.FileSockets, which is a socket type,
// with an unbound socket of the sandbox's network namespace.
func lendSockets() {
	go func() {
		kind := make([]byte, 1)
		for {
			n, err := unix.Read(wire.FileSockets, kind)
			if errors.Is(err, unix.EINTR) {
				continue
			} else if n != 1 {
				return
			}
			var rights []byte
			fd, err := unix.Socket(unix.AF_INET, int(kind[0])|unix.SOCK_CLOEXEC, 0)
			if err == nil {
				rights = unix.UnixRights(fd)
			}
			_ = unix.Sendmsg(wire.FileSockets, kind, rights, nil, 0)
			_ = unix.Close(fd)
		}
	}()
}
