// Package github keeps a sandboxed command from steering the GitHub Actions
// runner, and through it the job's later steps. The runner takes orders by two
// routes: files that its variables name, and lines in the step's log.
package github

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/sandbox"
)

// OutputVariable names the file that holds a step's outputs.
const OutputVariable = "GITHUB_OUTPUT"

const summaryVariable = "GITHUB_STEP_SUMMARY"

// Active reports whether this process is part of a step.
func Active() bool {
	// sudo drops the runner's variables, and leaves the log as it is.
	return os.Getenv("GITHUB_ACTIONS") == "true" || os.Getenv("SUDO_USER") != "" && runnerHome() != ""
}

// FileVariables names the files that scripts expect to append to.
func FileVariables() []string {
	return []string{"GITHUB_ENV", "GITHUB_PATH", OutputVariable, "GITHUB_STATE", summaryVariable, "GITHUB_ARTIFACTS"}
}

// Shield puts the runner's files out of a sandbox's reach. The default profile
// shows none of them, but others read the whole host, and a workspace or a
// --write path may contain them.
func Shield(config *sandbox.Config) error {
	var private []string
	for _, variable := range append(FileVariables(), "GITHUB_ARTIFACTS_LIST") {
		file, err := commandFile(variable)
		if err != nil {
			return err
		}
		private = append(private, file...)
	}
	var homes []string
	if home := runnerHome(); home != "" {
		homes = append(homes, home)
	}
	if temp := os.Getenv("RUNNER_TEMP"); filepath.IsAbs(temp) {
		private = append(private, runnerOwn(temp)...)
		if !sameFile(temp, config.Workspace) {
			config.Conceal = append(config.Conceal, temp)
		}
		// The layout is HOME/_work/{_temp,_actions}.
		work := filepath.Dir(filepath.Clean(temp))
		homes = append(homes, filepath.Dir(work))
		config.Protect = append(config.Protect, filepath.Join(work, "_actions"))
	}
	for _, home := range homes {
		private = append(private, matching(home, ".credentials*", ".runner*", ".proxycredentials", "_diag")...)
	}
	// Naming a concealed path in a rule shows it. A protected one stays read-only even then.
	config.Conceal = append(config.Conceal, private...)
	config.Protect = slices.Concat(config.Protect, private, localActions(config))
	return nil
}

// commandFile returns the file that a variable names, if it names one. A missing
// file is made, or the command could make it.
func commandFile(variable string) ([]string, error) {
	name := os.Getenv(variable)
	if name == "" {
		return nil, nil
	}
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return []string{path}, appendTo(variable, "")
	} else if err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	return []string{path}, nil
}

// runnerOwn lists what the runner and sbx's action keep in the temp directory,
// which a step may well want to share. A shell reads the step's script as it
// goes, so a line appended to that would run outside the sandbox.
func runnerOwn(temp string) []string {
	return matching(temp, "_runner_file_commands", "_github_*", "_sbx-run", "git-credentials-*", "????????-????-????-????-????????????.*")
}

// localActions lists code in the checkout that later steps run on the host.
func localActions(config *sandbox.Config) []string {
	var dirs []string
	if dir := os.Getenv("GITHUB_ACTION_PATH"); filepath.IsAbs(dir) && !sameFile(dir, config.Workspace) {
		dirs = append(dirs, dir)
	}
	checkout := os.Getenv("GITHUB_WORKSPACE")
	if filepath.IsAbs(checkout) && !slices.Contains(config.Policy.Write, ".github/actions") {
		dirs = append(dirs, filepath.Join(checkout, ".github", "actions"))
	}
	return dirs
}

func matching(dir string, patterns ...string) (paths []string) {
	entries, _ := os.ReadDir(dir) // What cannot be listed is not the runner's, which is the same user.
	for _, entry := range entries {
		if slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := filepath.Match(pattern, entry.Name())
			return matched
		}) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// sameFile takes "" for the current directory, as sandbox.Config does.
func sameFile(a, b string) bool {
	first, _ := os.Stat(filepath.Clean(a))
	second, _ := os.Stat(filepath.Clean(b))
	return os.SameFile(first, second)
}

// appendTo adds text to one of the runner's files in a single write, since
// other processes of the step may be appending too.
func appendTo(variable, text string) error {
	file, err := os.OpenFile(os.Getenv(variable), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("write $%s: %w", variable, err)
	}
	return nil
}
