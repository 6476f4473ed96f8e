//go:build !linux && !darwin && !windows

package sandbox

import (
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/runtime"
)

func nativeEngine() runtime.Engine { return nil }

func nativeUndos() state.Undos { return nil }

func nativeShell(line string) ([]string, error) { return posixShell(line), nil }

func nativeClean(string) error { return nil }
