package guest

import (
	"net"
	"os"
	"time"

	"github.com/sbx-run/sbx/internal/wire"
)

// connectWait bounds a connection that is dropped rather than refused, as on Windows.
const connectWait = time.Second

// attempt carries out the self-test. The host side judges it.
func attempt(trial []wire.Attempt) []string {
	failures := make([]string, len(trial))
	for i, a := range trial {
		var err error
		switch a.Action {
		case wire.Read:
			_, err = os.ReadFile(a.Target)
		case wire.Write:
			err = os.WriteFile(a.Target, []byte("written by the sandbox\n"), 0o600)
		case wire.Connect:
			err = exchange(a.Target)
		}
		if err != nil {
			failures[i] = err.Error()
		}
	}
	return failures
}

// exchange connects and waits for the listener's greeting, since a forwarded
// port accepts whether or not anything is behind it.
func exchange(address string) error {
	conn, err := net.DialTimeout("tcp", address, connectWait)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * connectWait))
	_, err = conn.Read(make([]byte, 1))
	return err
}
