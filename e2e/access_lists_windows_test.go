package e2e

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/windows"
)

func accessLists(c *Case) map[string]string {
	lists := map[string]string{}
	c.Must(filepath.WalkDir(c.Workspace, func(path string, _ fs.DirEntry, err error) error {
		c.Must(err)
		descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
		c.Must(err)
		lists[path] = descriptor.String()
		return nil
	}))
	return lists
}

func TestAccessListsAreRestored(t *testing.T) {
	Native(t, func(c *Case) {
		run := puppetRunner(c)
		c.Write("app/.env", "TOKEN=hush")
		before := accessLists(c)
		run("exit", "0").Run().OK().Check(maps.Equal(before, accessLists(c)), "the lists to be as they were")

		running := run("echo").Start().Send("up\n").Await("up\n")
		if maps.Equal(before, accessLists(c)) {
			c.Error("a live run has changed no list")
		}
		running.Signal(os.Kill).Wait()
		// Whichever comes first, the janitor or this, does the work.
		for end := time.Now().Add(Patience); ; time.Sleep(50 * time.Millisecond) {
			c.Sbx("clean").Run()
			if runs, err := os.ReadDir(c.Path("~/state/runs")); err != nil || len(runs) == 0 || time.Now().After(end) {
				break
			}
		}
		if after := accessLists(c); !maps.Equal(before, after) {
			c.Errorf("after a kill the lists are %v, want %v", after, before)
		}
	})
}
