package guest

import (
	"errors"

	"github.com/sbx-run/sbx/internal/wire"
)

func connect(string) (*wire.Conn, error) { return wire.Guest(stdio{}), nil }

type command struct{}

func startCommand(*wire.Conn, *wire.Start) (*command, error) { return nil, errors.ErrUnsupported }
func (*command) resize(wire.Size)                            {}
func (*command) signal(wire.Signal)                          {}
func (*command) wait(func()) int                             { return 0 }
