package github

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// workerName is the runner's process that starts steps and reads their logs.
const workerName = "Runner.Worker"

type process int

func (p process) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

// read gives "" for a process that has ended or is another user's.
func (p process) read(name string) string {
	content, _ := os.ReadFile(p.path(name))
	return string(content)
}

// parent is 0 if it is outside this PID namespace.
func (p process) parent() process {
	_, rest, _ := strings.Cut(p.read("status"), "\nPPid:\t")
	field, _, _ := strings.Cut(rest, "\n")
	pid, _ := strconv.Atoi(field)
	return process(pid)
}

func (p process) children() (children []process) {
	for field := range strings.FieldsSeq(p.read(fmt.Sprintf("task/%d/children", p))) {
		pid, _ := strconv.Atoi(field)
		children = append(children, process(pid))
	}
	return children
}

func (p process) isWorker() bool { return p.read("comm") == workerName+"\n" }

// inStep goes by GITHUB_ENV, which has a new value in each step.
func (p process) inStep() bool {
	env := strings.Split(p.read("environ"), "\x00")
	file := os.Getenv("GITHUB_ENV")
	return slices.Contains(env, "GITHUB_ACTIONS=true") && (file == "" || slices.Contains(env, "GITHUB_ENV="+file))
}

// lineage lists this process and its ancestors, up to the step's first process.
var lineage = sync.OnceValue(func() []process {
	all, inStep := []process{process(os.Getpid())}, 1
	for p := all[0].parent(); p != 0; p = p.parent() {
		if p.isWorker() {
			return all
		}
		if all = append(all, p); p.inStep() {
			inStep = len(all)
		}
	}
	all = all[:inStep]
	// A process in the background may have lost its parent.
	if all[inStep-1].parent() != 0 && os.Getenv("GITHUB_ENV") != "" {
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, _ := strconv.Atoi(entry.Name())
			if p := process(pid); p.inStep() && (p.parent() == 0 || p.parent().isWorker()) {
				return append(all, p)
			}
		}
	}
	return all
})

func firstInStep() process { return lineage()[len(lineage())-1] }

// runnerHome returns the directory that the runner is installed in, or "".
func runnerHome() string {
	runner := firstInStep().parent()
	program, err := os.Readlink(runner.path("exe"))
	if err != nil || !runner.isWorker() {
		return ""
	}
	return filepath.Dir(filepath.Dir(program))
}

type pipeID struct{ device, inode uint64 }

func identify(info os.FileInfo, err error) (id pipeID, isPipe bool) {
	if err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return pipeID{}, false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return pipeID{uint64(stat.Dev), stat.Ino}, true //nolint:unconvert // Dev is narrower on some architectures
}

// The mode of a link in /proc/PID/fd says how the file was opened.
const (
	reading os.FileMode = 0o500
	writing os.FileMode = 0o300
)

// pipes returns the pipes that the processes hold one end of, each with a path that opens it.
func pipes(end os.FileMode, processes ...process) map[pipeID]string {
	held := map[pipeID]string{}
	for _, p := range processes {
		entries, _ := os.ReadDir(p.path("fd"))
		for _, entry := range entries {
			path := p.path("fd/" + entry.Name())
			if link, err := entry.Info(); err != nil || link.Mode().Perm() != end {
				continue
			}
			if id, isPipe := identify(os.Stat(path)); isPipe {
				held[id] = path
			}
		}
	}
	return held
}

// logPipes finds the pipes that lead from the step to the runner. They need not
// be anyone's 1 and 2: a shell moves them aside for `{ ...; } >file`, and hands
// them to a child for `exec > >(tee log)`.
func logPipes() map[pipeID]string {
	step := slices.Clone(lineage())
	for _, p := range lineage() {
		step = append(step, p.children()...)
	}
	first := firstInStep()
	runner := first.parent()
	found := pipes(reading, runner)
	if len(found) == 0 && (runner == 0 || runner.isWorker()) {
		// The runner is out of sight, as it is from a job's container.
		readInStep := pipes(reading, step...)
		for _, path := range []string{first.path("fd/1"), first.path("fd/2")} {
			if id, isPipe := identify(os.Stat(path)); isPipe && readInStep[id] == "" {
				found[id] = path
			}
		}
		return found
	}
	written := pipes(writing, step...)
	maps.DeleteFunc(found, func(id pipeID, _ string) bool { return written[id] == "" })
	// Another program counts as a runner if it reads both streams. One that reads
	// only one is a shell, in which someone has set the variables by hand.
	if len(found) < 2 && !runner.isWorker() {
		return nil
	}
	return found
}

func openLogPipes() (files []*os.File, err error) {
	for want, path := range logPipes() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return files, err
		}
		if id, _ := identify(file.Stat()); id != want {
			_ = file.Close()
			return files, fmt.Errorf("%s is no longer the step's log", path)
		}
		files = append(files, file)
	}
	return files, nil
}
