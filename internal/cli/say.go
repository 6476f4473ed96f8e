package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/github"
	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/terminal"
)

var began = time.Now()

// say writes one line of sbx's own. Whatever is in it stays text.
func say(format string, args ...any) {
	fmt.Fprintln(notices, "sbx:", terminal.Escape(fmt.Sprintf(format, args...)))
}

// notices takes whole lines of sbx's own.
var notices = inert{os.Stderr}

// inert keeps names in lines from being read as commands by a CI runner.
type inert struct{ io.Writer }

func (w inert) Write(line []byte) (int, error) {
	_, err := io.WriteString(w.Writer, github.Inert(string(line)))
	return len(line), err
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
