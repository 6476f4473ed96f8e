package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/terminal"
)

var began = time.Now()

// say writes one line of sbx's own. Whatever is in it stays text.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "sbx:", terminal.Escape(fmt.Sprintf(format, args...)))
}

func sayError(err error) {
	label := "error: "
	for line := range strings.Lines(err.Error()) {
		say("%s%s", label, strings.TrimRight(line, "\r\n"))
		label = "  "
	}
	for line := range strings.Lines(hint.Of(err)) {
		say("hint: %s", strings.TrimSuffix(line, "\n"))
	}
}

func sayStep(step string) {
	say("debug: %7.1f ms  %s", float64(time.Since(began).Microseconds())/1000, step)
}

// some lists the first few names.
func some(names []string) string {
	const most = 4
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
