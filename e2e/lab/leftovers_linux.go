package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const runsGlob = "/home/.cache/sbx-run/runs/*"

// AwaitClean waits until nothing is left of the login's runs: no process, run
// directory, temporary file, container, network or volume. The error lists what
// still is. Each leftover is reported once, so one fault fails one test.
func (g *Login) AwaitClean(limit time.Duration) error {
	var left []string
	err := Eventually(limit, func() (err error) {
		if left, err = g.leftovers(); err != nil {
			return err
		}
		g.lab.mu.Lock()
		defer g.lab.mu.Unlock()
		if left = slices.DeleteFunc(left, func(s string) bool { return g.lab.reported[s] }); len(left) > 0 {
			return fmt.Errorf("left after %v:\n\t%s", limit, strings.Join(left, "\n\t"))
		}
		return nil
	})
	g.lab.mu.Lock()
	defer g.lab.mu.Unlock()
	for _, s := range left {
		g.lab.reported[s] = true
	}
	return err
}

func (g *Login) leftovers() ([]string, error) {
	left := slices.Concat(glob(g.dir+runsGlob), glob(g.dir+"/tmp/*sbx*"))
	for _, p := range g.Processes() {
		left = append(left, fmt.Sprintf("process %d: %.200q", p.PID, p.Args))
	}
	if g.Daemon == nil {
		return left, nil
	}
	objects, err := g.Daemon.Objects()
	// Logins share a daemon. What names a live run of another one is not ours.
	others := slices.DeleteFunc(glob(Dir+"/login/*"+runsGlob), func(run string) bool { return strings.HasPrefix(run, g.dir+"/") })
	for _, object := range objects {
		if !slices.ContainsFunc(others, func(run string) bool { return strings.Contains(object, filepath.Base(run)) }) {
			left = append(left, object)
		}
	}
	return left, err
}

// Runs lists the identifiers of the login's runs that have not been cleaned up.
func (g *Login) Runs() []string {
	runs := glob(g.dir + runsGlob)
	for i, run := range runs {
		runs[i] = filepath.Base(run)
	}
	return runs
}

func glob(pattern string) []string {
	matches, _ := filepath.Glob(pattern) // Only a bad pattern is an error.
	return matches
}

// A Process is one that runs in the lab.
type Process struct {
	PID  int
	Args string // joined by spaces
}

// Processes lists what runs for the login, in a sandbox or outside: all that
// names its directory in arguments or environment, works in it, or has it mounted.
func (g *Login) Processes() []Process {
	var found []Process
	for _, dir := range glob("/proc/[0-9]*") {
		args, _ := os.ReadFile(dir + "/cmdline")
		if len(args) == 0 {
			continue // It has ended.
		}
		environ, _ := os.ReadFile(dir + "/environ")
		cwd, _ := os.Readlink(dir + "/cwd")
		if bytes.Contains(append(environ, args...), []byte(g.dir+"/")) || strings.HasPrefix(cwd, g.dir+"/") || g.sandboxes(dir) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			found = append(found, Process{pid, strings.ReplaceAll(strings.TrimSuffix(string(args), "\x00"), "\x00", " ")})
		}
	}
	return found
}

func (g *Login) sandboxes(procDir string) bool {
	own, _ := os.Readlink("/proc/self/ns/pid")
	if theirs, _ := os.Readlink(procDir + "/ns/pid"); theirs == own {
		return false
	}
	mounts, _ := os.ReadFile(procDir + "/mountinfo")
	return bytes.Contains(mounts, []byte(" "+g.Workspace+" "))
}

// Objects describes, by name and labels, each container, network and volume that sbx made.
func (d *Daemon) Objects() ([]string, error) {
	type object struct {
		Name   string
		Names  []string
		Labels map[string]string
	}
	var containers, networks []object
	var volumes struct{ Volumes []object }
	get := func(path string, into any) error {
		answer, err := d.Request(http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		return json.Unmarshal(answer, into)
	}
	err := errors.Join(get("/containers/json?all=1", &containers), get("/networks", &networks), get("/volumes", &volumes))
	var all []string
	for kind, objects := range map[string][]object{"container": containers, "network": networks, "volume": volumes.Volumes} {
		for _, o := range objects {
			if text := fmt.Sprint(kind, " ", o.Name+strings.Join(o.Names, ","), " ", o.Labels); strings.Contains(text, "sbx") {
				all = append(all, text)
			}
		}
	}
	return all, err
}
