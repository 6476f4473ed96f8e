package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

// eachWithLimit runs body where the limit can be enforced. Root and its daemons
// always can. The ordinary user has no cgroup in the lab, and must be refused.
func eachWithLimit(t *testing.T, flag, value string, body func(*Case)) {
	t.Helper()
	Each(t, func(c *Case) {
		if c.IsNative() || c.Engine == lab.PodmanRootless {
			c.Sh("touch ran", flag, value).Refused(flag, "sbx: hint: ", "--engine docker").Check(!c.Exists("ran"), "the command not to run")
			if !c.IsNative() {
				return
			}
			c = NewCase(c.T, native, true)
		}
		body(c)
	})
}

func TestMemoryLimit(t *testing.T) {
	eachWithLimit(t, "--memory", "128m", func(c *Case) {
		// Each of the four fits by itself. They end when all hold their share.
		c.Write("hold.py", `import multiprocessing as mp, sys
def hold(all_there):
    block = b"x" * (int(sys.argv[1]) << 20)
    all_there.wait(30)
fork = mp.get_context("fork")
all_there = fork.Barrier(4)
holders = [fork.Process(target=hold, args=(all_there,), daemon=True) for _ in range(4)]
for h in holders: h.start()
import os
sys.exit(any(os.wait()[1] for _ in holders))
`)
		c.Sh("python3 hold.py 5", "--memory", "128m").OK().Quiet()
		c.Sh("python3 hold.py 60", "--memory", "128m").Fails("--memory")
	})
}

func TestProcessLimit(t *testing.T) {
	eachWithLimit(t, "--pids", "40", func(c *Case) {
		const spawn = "for i in $(seq %d); do sleep 999 & done; echo all started"
		c.Sh(fmt.Sprintf(spawn, 20), "--pids", "40").OK().Out("all started\n").Quiet()
		c.Sh(fmt.Sprintf(spawn, 60), "--pids", "40").Fails("fork").ErrHas("--pids").Out("")
	})
}

func TestCPULimit(t *testing.T) {
	eachWithLimit(t, "--cpus", "0.25", func(c *Case) {
		p := c.Script("sleep 997 & echo ready; read end", "--cpus", "0.25").Start().Await("ready")
		c.Must(lab.Eventually(Patience/4, func() error {
			for _, process := range c.Processes() {
				if process.Args == "sleep 997" && cpuQuota(c, process.PID) == 0.25 {
					return nil
				}
			}
			return fmt.Errorf("the kernel has no quota of 0.25 for the command's child: %v", c.Processes())
		}))
		p.Send("\n").Wait().OK()
	})
}

// cpuQuota is the nearest CPU quota above a process, or 0.
func cpuQuota(c *Case, pid int) float64 {
	for line := range strings.Lines(c.Read(fmt.Sprintf("/proc/%d/cgroup", pid))) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		for dir := filepath.Join(lab.CgroupRoot, fields[1], fields[2]); strings.HasPrefix(dir, lab.CgroupRoot); dir = filepath.Dir(dir) {
			var text []byte
			for _, name := range []string{"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"} {
				content, _ := os.ReadFile(filepath.Join(dir, name))
				text = append(text, content...)
			}
			var quota, period float64
			if _, err := fmt.Sscan(string(text), &quota, &period); err == nil && quota > 0 {
				return quota / period
			}
		}
	}
	return 0
}
