package network

import (
	"slices"
	"sync"
)

const (
	maxTalliedDenials      = 100
	maxTalliedDestinations = 10_000
)

// A Tally sums up a run's events in bounded memory. The zero Tally is ready, and
// its methods may be called concurrently.
type Tally struct {
	mu           sync.Mutex
	denials      counter
	destinations counter
	unexpected   int
}

// A Count is the first of some like events, and how many there were.
type Count struct {
	Event
	Times int
}

// HostRule returns the narrowest rule for the event's host and port.
func (c Count) HostRule() string { return destination{host: c.Host, port: c.Port}.rule() }

// Add counts an event.
func (t *Tally) Add(e Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.Verdict == Allow {
		t.destinations.add(tallyKey{host: e.Host, port: e.Port}, e, maxTalliedDestinations)
		return
	}
	t.denials.add(tallyKey{e.Host, e.Port, e.Reason}, e, maxTalliedDenials)
	if !e.Explicit {
		t.unexpected++
	}
}

// Denials returns each denied destination and reason once, oldest first, and
// the number of further denials that were not kept.
func (t *Tally) Denials() (denials []Count, leftOut int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.denials.counts), t.denials.leftOut
}

// Destinations is like [Tally.Denials], for what was allowed.
func (t *Tally) Destinations() (destinations []Count, leftOut int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.destinations.counts), t.destinations.leftOut
}

// Unexpected returns the number of denials, kept or not, that matched no deny rule.
func (t *Tally) Unexpected() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.unexpected
}

type tallyKey struct {
	host   string
	port   uint16
	reason string
}

type counter struct {
	counts   []Count
	position map[tallyKey]int
	leftOut  int
}

func (c *counter) add(key tallyKey, e Event, limit int) {
	switch i, seen := c.position[key]; {
	case seen:
		c.counts[i].Times++
	case len(c.counts) == limit:
		c.leftOut++
	default:
		if c.position == nil {
			c.position = map[tallyKey]int{}
		}
		c.position[key] = len(c.counts)
		c.counts = append(c.counts, Count{e, 1})
	}
}
