package appcontainer

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// Engine is the native engine on Windows.
type Engine struct{}

// Name implements runtime.Engine.
func (Engine) Name() string { return "native" }

// Close implements runtime.Engine.
func (Engine) Close() error { return nil }

// Prepare implements runtime.Engine.
func (Engine) Prepare(_ context.Context, policy profiles.Policy) (runtime.View, error) {
	if err := refuse(policy); err != nil {
		return runtime.View{}, err
	}
	if system().createProfile.Find() != nil {
		return runtime.View{}, hint.Errorf("run sbx on Windows 10 or later, or "+orWSL,
			"this system has no AppContainer, and sbx runs nothing without a sandbox")
	}
	version := windows.RtlGetVersion()
	view := runtime.View{SelfTest: fmt.Sprint(version.MajorVersion, version.MinorVersion, version.BuildNumber)}
	for _, folder := range []*windows.KNOWNFOLDERID{windows.FOLDERID_Windows, windows.FOLDERID_ProgramFiles, windows.FOLDERID_ProgramFilesX86} {
		if dir, err := windows.KnownFolderPath(folder, 0); err == nil {
			view.System = append(view.System, dir)
		}
	}
	return view, nil
}

// Capabilities implements runtime.Engine.
func (Engine) Capabilities(context.Context, profiles.Policy) ([]runtime.Capability, error) {
	return capabilities(), nil
}

// Run implements runtime.Engine.
func (Engine) Run(ctx context.Context, job *runtime.Job) (runtime.Outcome, error) {
	executable, err := os.Executable()
	if err == nil {
		executable, _, err = runtime.ResolvePath(executable)
	}
	if err != nil {
		return runtime.Outcome{}, err
	}
	c := newContainer(job.Plan, executable)
	defer c.remove()
	if err := c.create(job); err != nil {
		return runtime.Outcome{}, &runtime.UnavailableError{Err: err}
	}
	job.Step("access is granted")
	s, err := launch(job, executable, c.identity())
	if err != nil {
		return runtime.Outcome{}, cannotStart(err.Error())
	}
	defer s.close()
	// The guest does nothing until it is told to.
	if !s.tree.InAppContainer() {
		return runtime.Outcome{}, cannotStart("Windows started the process outside it")
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go c.watch(ctx, fail)
	return s.supervise(ctx, fail)
}

func cannotStart(why string) error {
	return &runtime.UnavailableError{Err: hint.Errorf("see each step with --debug; or "+orWSL, "the AppContainer cannot start: %s", why)}
}

// Shell returns the command that runs a line with PowerShell 7. It never looks
// on PATH, where the Store's alias cannot start in a container.
func Shell(line string) ([]string, error) {
	programs, err := windows.KnownFolderPath(windows.FOLDERID_ProgramFiles, 0)
	shell := filepath.Join(programs, "PowerShell", "7", "pwsh.exe")
	if err == nil {
		_, err = os.Stat(shell)
	}
	if err != nil {
		return nil, hint.Errorf("install PowerShell 7.6.2 or later from its MSI package, or use `sbx run -- cmd /c LINE`",
			"a shell line needs PowerShell 7, and there is none at %s", shell)
	}
	// Otherwise every failed program's status becomes 1.
	line += "\nif (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }"
	return []string{shell, "-NoLogo", "-NoProfile", "-NonInteractive", "-Command", line}, nil
}
