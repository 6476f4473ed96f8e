package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// BinaryVar names the variable that holds the path of the sbx under test.
const BinaryVar = "SBX_TEST_BINARY"

// BuildSbx builds the checkout's sbx, static as it is released, and sets
// [BinaryVar]. It does nothing if that is set already.
func BuildSbx() error {
	if os.Getenv(BinaryVar) != "" {
		return nil
	}
	path, err := Build(".", "sbx", "urfave_cli_no_docs", "CGO_ENABLED=0")
	if err != nil {
		return err
	}
	return os.Setenv(BinaryVar, path)
}

// Build compiles a package, given relative to the checkout, and returns the
// executable's path. That is under bin/lab, so an unchanged program is not linked again.
func Build(pkg, name, tags string, env ...string) (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the checkout: %w", err)
	}
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	checkout := filepath.Dir(strings.TrimSpace(string(module)))
	path := filepath.Join(checkout, "bin", "lab", name)
	cmd := exec.Command("go", "build", "-tags", tags, "-o", path, pkg)
	cmd.Dir, cmd.Env = checkout, append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", name, err, out)
	}
	return path, nil
}
