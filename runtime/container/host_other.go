//go:build !linux

package container

import (
	"context"
	"errors"
)

func blocksNewSockets() bool { return false }

func hostHearsBridges() bool { return false }

func hostFiltersBridges() bool { return false }

func dropDatagrams() error { return errors.ErrUnsupported }

func kernelRelease() string { return "not Linux" }

func writableMounts() []string { return nil }

func startService(context.Context, program) (url string, stop func(), err error) {
	return "", nil, errors.ErrUnsupported
}
