package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// HostAddr is the address of the lab's host, where sbx runs.
	HostAddr = "198.51.100.1"
	// routerAddr is the other end of the link. It answers DNS.
	routerAddr = "198.51.100.2"
	// firstServer and all that follow it in the /24 are lent to servers.
	firstServer = 64
)

// internet is the network namespace in which servers listen.
type internet struct {
	host, far *os.File
	free      chan netip.Addr
}

func newInternet() (*internet, error) {
	const self = "/proc/thread-self/ns/net"
	n := &internet{free: make(chan netip.Addr, 256)}
	for i := firstServer; i < 255; i++ {
		n.free <- netip.AddrFrom4([4]byte{198, 51, 100, byte(i)})
	}
	var err error
	if n.host, err = os.Open(self); err != nil {
		return nil, err
	}
	err = n.away(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		if n.far, err = os.Open(self); err != nil {
			return err
		}
		return ip("link add eth0 type veth peer name eth0 netns 1", "address add "+routerAddr+"/24 dev eth0",
			"route add local 198.51.100.64/26 dev lo", "route add local 198.51.100.128/25 dev lo")
	})
	if err != nil {
		return nil, err
	}
	return n, ip("address add " + HostAddr + "/24 dev eth0")
}

// ip configures the current namespace and brings its links up.
func ip(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader("link set lo up\n" + strings.Join(commands, "\n") + "\nlink set eth0 up\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, out)
	}
	return nil
}

// away runs work on a thread that leave has moved to another network namespace.
func (n *internet) away(leave, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := leave(); err != nil {
		return fmt.Errorf("entering the lab's internet: %w", err)
	}
	return errors.Join(work(), unix.Setns(int(n.host.Fd()), unix.CLONE_NEWNET))
}

// OnInternet runs work in the internet's namespace. The sockets and processes
// that it makes on its own goroutine stay there.
func (n *internet) OnInternet(work func() error) error {
	return n.away(func() error { return unix.Setns(int(n.far.Fd()), unix.CLONE_NEWNET) }, work)
}

func (n *internet) dial(addr string) (conn net.Conn, err error) {
	err = n.OnInternet(func() error {
		conn, err = net.Dial("tcp4", addr)
		return err
	})
	return conn, err
}
