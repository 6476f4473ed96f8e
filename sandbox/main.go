package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"sync/atomic"

	"github.com/sbx-run/sbx/internal/guest"
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/terminal"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/internal/workspace"
	"github.com/sbx-run/sbx/runtime"
	"github.com/sbx-run/sbx/runtime/container"
)

var mainCalled atomic.Bool

// Main must be the first call in a program's main function, or in TestMain.
//
// A sandbox needs helper processes, and starts the program's own executable
// for them. In those Main does their work and exits. Otherwise it returns at once.
func Main() {
	mainCalled.Store(true)
	if len(os.Args) < 2 {
		return
	}
	argument := os.Args[len(os.Args)-1]
	switch os.Args[1] {
	case wire.GuestMode:
		os.Exit(guest.Main(argument))
	case state.JanitorMode:
		all, _ := undos(os.Stderr) // exiting releases them
		if err := state.Janitor(context.Background(), argument, all); err != nil {
			fmt.Fprintf(os.Stderr, "sbx: error: clean up: %s\nsbx: hint: try again with `sbx clean`\n", terminal.Escape(err.Error()))
			os.Exit(1)
		}
		os.Exit(0)
	case container.ProxyMode:
		os.Exit(container.ProxyMain())
	}
}

// Clean removes what dead runs left when their janitor died too, and returns
// how many there were. It never touches a live run. Files that it sets aside
// are reported to notices.
func Clean(ctx context.Context, notices io.Writer) (int, error) {
	root, err := state.Root()
	if err != nil {
		return 0, err
	}
	all, release := undos(notices)
	defer release()
	replayed, err := state.Clean(ctx, root, all)
	unrecorded, containersErr := cleanContainers(ctx, root)
	return replayed + unrecorded, errors.Join(err, containersErr, nativeClean(root))
}

const sweepRecord = "workspace"

func undos(notices io.Writer) (all state.Undos, release func()) {
	all = state.Undos{sweepRecord: state.UndoOf(func(_ context.Context, baseline workspace.Baseline) error {
		moved, err := workspace.Sweep(baseline)
		for _, file := range moved {
			fmt.Fprintln(notices, "sbx:", terminal.Escape(SetAside(file).String()))
		}
		return err
	})}
	all[runtime.TerminalRecord] = state.UndoOf(terminal.Repair)
	maps.Copy(all, nativeUndos())
	containers, release := container.Undos()
	maps.Copy(all, containers)
	return all, release
}
