package appcontainer

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/runtime"
)

// hostVariables returns those of the caller's variables that are set.
func hostVariables(names ...string) []string {
	var env []string
	for _, name := range names {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// systemEnv is what Windows programs take for granted.
func systemEnv() []string {
	return hostVariables("SystemRoot", "SystemDrive", "windir", "ComSpec", "PATHEXT", "OS", "USERNAME",
		"ProgramFiles", "ProgramFiles(x86)", "ProgramW6432", "ProgramData", "PROCESSOR_ARCHITECTURE", "NUMBER_OF_PROCESSORS")
}

// commandEnv lays env over Windows's names for the private directories, which it makes.
func commandEnv(plan *runtime.Plan, env []string, proxyPort uint16) ([]string, error) {
	roaming, local := filepath.Join("AppData", "Roaming"), filepath.Join("AppData", "Local")
	// An earlier command may have left links in a --home.
	home, err := os.OpenRoot(plan.Home)
	if err != nil {
		return nil, err
	}
	defer home.Close()
	for _, dir := range []string{roaming, local} {
		if err := home.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	return runtime.WithClientSettings(slices.Concat(systemEnv(), []string{
		"USERPROFILE=" + plan.Home, "TEMP=" + plan.Temp, "TMP=" + plan.Temp,
		"APPDATA=" + filepath.Join(plan.Home, roaming), "LOCALAPPDATA=" + filepath.Join(plan.Home, local),
		// The JVM asks Windows for the account's profile, not USERPROFILE.
		`JAVA_TOOL_OPTIONS=-Duser.home="` + plan.Home + `"`,
	}, env), proxyPort), nil
}
