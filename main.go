// Command sbx runs a command that nobody has vetted so that it can do its job
// and nothing else.
package main

import (
	"os"

	"github.com/sbx-run/sbx/internal/cli"
	"github.com/sbx-run/sbx/sandbox"
)

func main() {
	sandbox.Main()
	os.Exit(cli.Main(os.Args))
}
