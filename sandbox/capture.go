package sandbox

import (
	"fmt"
	"slices"
	"unicode/utf8"
)

// capture keeps the two ends of each stream. The streams share the limit only
// at the end, so a flood on one does not push out the little on the other.
type capture struct {
	limit          int
	stdout, stderr ends
}

func newCapture(limit int) *capture { return &capture{limit: limit} }

func (c *capture) add(stream Stream, data []byte) {
	if stream == Stdout {
		c.stdout.add(data, (c.limit+1)/2)
	} else {
		c.stderr.add(data, (c.limit+1)/2)
	}
}

func (c *capture) text() (stdout, stderr string, truncated bool) {
	limit := int64(c.limit)
	forStdout := min(c.stdout.total, max(limit/2, limit-c.stderr.total))
	return c.stdout.text(int(forStdout)), c.stderr.text(int(limit - forStdout)), c.stdout.total+c.stderr.total > limit
}

// ends holds the first bytes of a stream, and at least as many of the last.
type ends struct {
	head, tail []byte
	total      int64
}

func (e *ends) add(data []byte, keep int) {
	e.total += int64(len(data))
	n := min(len(data), keep-len(e.head))
	e.head, data = append(e.head, data[:n]...), data[n:]
	if len(data) >= keep {
		e.tail, data = e.tail[:0], data[len(data)-keep:]
	} else if len(e.tail) > 2*keep {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-keep:]...)
	}
	e.tail = append(e.tail, data...)
}

// text returns at most size bytes, the mark included, and cuts no character in two.
func (e *ends) text(size int) string {
	kept := slices.Concat(e.head, e.tail)
	if e.total <= int64(size) {
		return string(kept)
	}
	mark := func(cut int64) string { return fmt.Sprintf("\n[... %d bytes truncated ...]\n", cut) }
	room := size - len(mark(e.total))
	if room < 0 {
		return string(kept[:size])
	}
	headEnd, tailStart := room/2, len(kept)-(room-room/2)
	for range utf8.UTFMax - 1 {
		if headEnd > 0 && !utf8.RuneStart(kept[headEnd]) {
			headEnd--
		}
		if tailStart < len(kept) && !utf8.RuneStart(kept[tailStart]) {
			tailStart++
		}
	}
	head, tail := string(kept[:headEnd]), string(kept[tailStart:])
	return head + mark(e.total-int64(len(head)+len(tail))) + tail
}
