package sandbox

import (
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/runtime"
	"github.com/sbx-run/sbx/runtime/bwrap"
)

func nativeEngine() runtime.Engine { return bwrap.Engine{} }

func nativeUndos() state.Undos { return bwrap.Undos() }

func nativeShell(line string) ([]string, error) { return posixShell(line), nil }

func nativeClean(string) error { return nil }
