package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// puppetMode as first argument makes the test executable a command for the
// portable cases, which can count on no shell and no other program.
const puppetMode = "puppet"

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == puppetMode {
		if err := puppet(os.Args[2], os.Args[3:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(Main(m))
}

func puppet(action string, args []string) (err error) {
	switch action {
	case "exit":
		status, _ := strconv.Atoi(args[0])
		os.Exit(status)
	case "args":
		fmt.Printf("%q", args)
	case "env":
		fmt.Println(strings.Join(os.Environ(), "\n"))
	case "echo":
		fmt.Fprint(os.Stderr, "on stderr")
		_, err = io.Copy(os.Stdout, os.Stdin)
	case "read":
		var content []byte
		content, err = os.ReadFile(args[0])
		fmt.Printf("%s", content)
	case "write":
		err = os.WriteFile(args[0], []byte("written"), 0o644)
	case "rename":
		err = os.Rename(args[0], args[1])
	case "fetch": // through the proxy, even from loopback
		proxy, _ := url.Parse(os.Getenv("HTTP_PROXY"))
		var response *http.Response
		if response, err = (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}).Get(args[0]); err == nil {
			fmt.Print(response.StatusCode)
			err = response.Body.Close()
		}
	case "sleep":
		time.Sleep(2 * Patience)
	}
	return err
}

// puppetRunner puts the puppet in the workspace. The function that it returns
// prepares `sbx run FLAGS -- puppet ARGS`.
func puppetRunner(c *Case, flags ...string) func(args ...string) *Cmd {
	self, err := os.Executable()
	c.Must(err)
	path := c.Write("puppet.exe", c.Read(self))
	c.Must(os.Chmod(path, 0o755))
	return func(args ...string) *Cmd {
		line := append(append([]string{"run"}, flags...), "--", path, puppetMode)
		return c.Sbx(append(line, args...)...)
	}
}
