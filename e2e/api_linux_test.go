package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const embedderVar = "SBX_TEST_EMBEDDER"

func init() { Prepare = append(Prepare, buildEmbedder) }

// buildEmbedder builds e2e/embedder as a module of its own, to which nothing
// internal is visible.
func buildEmbedder() error {
	checkout, err := filepath.Abs("..")
	if err != nil {
		return err
	}
	module := filepath.Join(checkout, "bin", "lab", "_embedder")
	mod, modErr := os.ReadFile(filepath.Join(checkout, "go.mod"))
	sum, sumErr := os.ReadFile(filepath.Join(checkout, "go.sum"))
	_, requirements, _ := strings.Cut(string(mod), "\n")
	own := fmt.Sprintf("module embedder.test\n%s\nrequire github.com/sbx-run/sbx v0.0.0\nreplace github.com/sbx-run/sbx => %q\n", requirements, checkout)
	err = errors.Join(modErr, sumErr, os.RemoveAll(module), os.CopyFS(module, os.DirFS("embedder")),
		os.WriteFile(filepath.Join(module, "go.mod"), []byte(own), 0o644), os.WriteFile(filepath.Join(module, "go.sum"), sum, 0o644))
	if err != nil {
		return err
	}
	program := filepath.Join(checkout, "bin", "lab", "embedder")
	build := exec.Command("go", "build", "-o", program, ".")
	build.Dir, build.Env = module, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the embedder: %w\n%s", err, out)
	}
	return os.Setenv(embedderVar, program)
}

var installEmbedder = sync.OnceValue(func() error { return Lab.Install("embedder", os.Getenv(embedderVar)) })

// embed runs one scenario of e2e/embedder. The API itself prints nothing.
func embed(c *Case, args ...string) {
	c.Helper()
	c.Must(installEmbedder())
	c.Log(c.Program("embedder", args...).Run().OK().OutHas("passed").Quiet().Stdout)
	c.NoLeftovers()
}

func TestAPIAcceptance(t *testing.T) {
	Each(t, func(c *Case) { embed(c, "acceptance", c.Origin("ok").Name) })
}

func TestAPIRunningCommandKeepsItsPolicy(t *testing.T) {
	Each(t, func(c *Case) { embed(c, "snapshots", c.Origin("old").Name, c.Origin("added").Name) })
}

func TestAPIConcurrentCommands(t *testing.T) { Each(t, func(c *Case) { embed(c, "concurrent") }) }

func TestAPICancellation(t *testing.T) {
	Each(t, func(c *Case) {
		c.Write("main.c", "") // An empty workspace may gain protected names.
		embed(c, "cancel")
	})
}

func TestAPICapturesInConstantMemory(t *testing.T) {
	Each(t, func(c *Case) {
		size := "200000000"
		if c.IsNative() {
			size = "10000000000"
		}
		embed(c, "flood", size)
	})
}

// executionsVar asks for a longer run, which needs more patience.
const executionsVar = "SBX_TEST_EXECUTIONS"

func init() {
	executions, _ := strconv.Atoi(os.Getenv(executionsVar))
	Patience += time.Duration(executions) * time.Second
}

func TestAPIUsageStaysFlat(t *testing.T) {
	Each(t, func(c *Case) {
		times := "10"
		if c.IsNative() {
			times = "300"
		}
		embed(c, "steady", cmp.Or(os.Getenv(executionsVar), times))
	})
}
