package sandbox

import (
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/runtime"
	"github.com/sbx-run/sbx/runtime/appcontainer"
)

func nativeEngine() runtime.Engine { return appcontainer.Engine{} }

func nativeUndos() state.Undos { return appcontainer.Undos() }

func nativeShell(line string) ([]string, error) { return appcontainer.Shell(line) }

func nativeClean(stateRoot string) error { return appcontainer.Clean(stateRoot) }
