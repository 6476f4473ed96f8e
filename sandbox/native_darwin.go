package sandbox

import (
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/runtime"
	"github.com/sbx-run/sbx/runtime/seatbelt"
)

func nativeEngine() runtime.Engine { return seatbelt.New() }

func nativeUndos() state.Undos { return nil }

func nativeShell(line string) ([]string, error) { return posixShell(line), nil }

func nativeClean(string) error { return nil }
