package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/sbx-run/sbx/internal/terminal"
)

// progress is one message about a pull, a load or a build.
type progress struct {
	ID, Status, Stream, Error string
	ProgressDetail            struct{ Current, Total int64 }
}

// follow reads such messages to their end. A failure arrives as one of them.
func follow(messages io.Reader, show func(progress)) error {
	for decoder := json.NewDecoder(messages); ; {
		var p progress
		switch err := decoder.Decode(&p); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case p.Error != "":
			return errors.New(strings.TrimSpace(p.Error))
		}
		show(p)
	}
}

// display shows progress as one line that changes on a terminal, and as a line now and then in a log.
type display struct {
	out      io.Writer
	inPlace  bool
	interval time.Duration
	shown    time.Time
	layers   map[string][2]int64 // bytes downloaded, and in all
}

const clearLine = "\r\x1b[K"

func newDisplay(out io.Writer, title string) *display {
	fmt.Fprintln(out, "sbx:", terminal.Escape(title))
	d := &display{out: out, interval: 5 * time.Second, shown: time.Now(), layers: map[string][2]int64{}}
	if file, ok := out.(*os.File); ok && terminal.Is(file) {
		d.inPlace, d.interval = true, 100*time.Millisecond
	}
	return d
}

func (d *display) show(p progress) {
	line := strings.TrimSpace(p.Stream)
	switch p.Status {
	case "Downloading":
		d.layers[p.ID] = [2]int64{p.ProgressDetail.Current, p.ProgressDetail.Total}
		line = d.downloaded()
	case "Download complete":
		d.layers[p.ID] = [2]int64{d.layers[p.ID][1], d.layers[p.ID][1]}
	case "Extracting":
		line = "unpacking layer " + p.ID
	}
	if line == "" || time.Since(d.shown) < d.interval {
		return
	}
	d.shown = time.Now()
	if line = terminal.Escape(line); d.inPlace {
		fmt.Fprintf(d.out, "%ssbx: %.70s", clearLine, line)
	} else {
		fmt.Fprintln(d.out, "sbx:", line)
	}
}

func (d *display) downloaded() string {
	var done, all int64
	for _, layer := range d.layers {
		done, all = done+layer[0], all+layer[1]
	}
	return fmt.Sprintf("downloaded %s of %s", units.HumanSize(float64(done)), units.HumanSize(float64(all)))
}

func (d *display) close() {
	if d.inPlace {
		fmt.Fprint(d.out, clearLine)
	}
}
