package sandbox

import (
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/runtime"
)

func containerEngines() []runtime.Engine { return nil }

func containerUndos() state.Undos { return nil }

func containerMain([]string) (status int, handled bool) { return 0, false }
