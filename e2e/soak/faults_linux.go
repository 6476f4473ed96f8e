package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/e2e/lab"
)

// A fault arranges trouble before a run, strikes during it, or both. What it
// strikes may have ended already, so errors in striking are ignored.
type fault struct {
	name           string
	before, strike func(*trial)
	// needsClean says that the janitor cannot be expected to manage alone, so `sbx clean` runs.
	needsClean bool
}

const userProxy = "busybox httpd -f -p 8877"

func faultsFor(engine string, pattern *regexp.Regexp) []fault {
	faults := []fault{
		{name: "signal", strike: func(t *trial) {
			signals := []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
			_ = syscall.Kill(-t.cmd.Process.Pid, signals[t.random.IntN(len(signals))])
		}},
		{name: "sbx-killed", strike: func(t *trial) { _ = t.cmd.Process.Kill() }},
		{name: "group-killed", strike: func(t *trial) { _ = syscall.Kill(-t.cmd.Process.Pid, syscall.SIGKILL) }},
		{name: "helper-killed", strike: killHelper, needsClean: true},
		{name: "disk-full", before: fillDisk},
		{name: "stdout-closed", strike: func(t *trial) { _ = t.stdout.Close() }},
		{name: "few-descriptors", before: func(t *trial) {
			t.args = append([]string{"prlimit", fmt.Sprint("--nofile=", 6+t.random.IntN(30))}, t.args...)
		}},
	}
	if engine == lab.Native {
		faults = append(faults, fault{
			name:   "proxy-killed",
			before: func(t *trial) { t.args = t.sbxRun("--proxy-command", userProxy) },
			strike: func(t *trial) { t.killOne(func(args string) bool { return args == userProxy }) },
		})
	} else {
		faults = append(faults,
			fault{name: "proxy-killed", strike: killProxyContainer},
			fault{name: "daemon-restarted", strike: func(t *trial) { must(t.Daemon.Restart()) }, needsClean: true},
		)
	}
	return slices.DeleteFunc(faults, func(f fault) bool { return !pattern.MatchString(f.name) })
}

// killHelper kills bubblewrap, the guest or the janitor.
func killHelper(t *trial) {
	t.killOne(func(args string) bool { return strings.Contains(args, "bwrap") || strings.Contains(args, "__sbx") })
}

func (t *trial) killOne(matches func(args string) bool) {
	if found := slices.DeleteFunc(t.Processes(), func(p lab.Process) bool { return !matches(p.Args) }); len(found) > 0 {
		_ = syscall.Kill(found[t.random.IntN(len(found))].PID, syscall.SIGKILL)
	}
}

func killProxyContainer(t *trial) {
	answer, err := t.Daemon.Request(http.MethodGet, "/containers/json", nil)
	must(err)
	var running []struct {
		ID    string
		Names []string
	}
	must(json.Unmarshal(answer, &running))
	for _, container := range running {
		if strings.Contains(strings.Join(container.Names, ""), "proxy") {
			_, _ = t.Daemon.Request(http.MethodPost, "/containers/"+container.ID+"/kill", nil)
		}
	}
}

// fillDisk leaves a few pages for the workspace and sbx's state together.
func fillDisk(t *trial) {
	var disk syscall.Statfs_t
	must(syscall.Statfs(t.Home, &disk))
	spare := t.random.Int64N(8)
	must(os.WriteFile(t.Home+"/ballast", make([]byte, (int64(disk.Bavail)-spare)*disk.Bsize), 0o600))
}
