package sandbox

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestCaptureKeepsBothEndsWithinTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(200, 600).Draw(t, "limit")
		c, written := newCapture(limit), map[Stream]string{}
		for i := range rapid.IntRange(0, 30).Draw(t, "writes") {
			stream := rapid.SampledFrom([]Stream{Stdout, Stdout, Stderr}).Draw(t, "stream")
			data := strings.Repeat(fmt.Sprint(i, "é€"), rapid.IntRange(0, 80).Draw(t, "size"))
			c.add(stream, []byte(data))
			written[stream] += data
		}
		stdout, stderr, truncated := c.text()
		if len(stdout)+len(stderr) > limit || truncated != (len(written[Stdout])+len(written[Stderr]) > limit) {
			t.Fatalf("kept %d bytes, truncated %v", len(stdout)+len(stderr), truncated)
		}
		for stream, kept := range map[Stream]string{Stdout: stdout, Stderr: stderr} {
			whole := written[stream]
			if kept == whole {
				continue
			}
			parts := strings.Split(kept, "\n")
			if !truncated || len(whole) <= limit/2 || len(parts) != 3 || !utf8.ValidString(kept) {
				t.Fatalf("%s of %d bytes became %q", stream, len(whole), kept)
			}
			mark := fmt.Sprintf("[... %d bytes truncated ...]", len(whole)-len(parts[0])-len(parts[2]))
			if !strings.HasPrefix(whole, parts[0]) || parts[1] != mark || !strings.HasSuffix(whole, parts[2]) || len(kept) < limit/2-12 {
				t.Fatalf("%s became %q", stream, kept)
			}
		}
	})
}
