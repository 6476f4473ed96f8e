package network

import (
	"sync"
	"time"
)

// A cache remembers a bounded number of results for a while. Callers that ask
// for one key at the same time share the work; an error is not remembered.
type cache[V any] struct {
	limit    int
	lifetime time.Duration

	mu      sync.Mutex
	entries map[string]cacheEntry[V]
}

type cacheEntry[V any] struct {
	value   func() (V, error)
	expires time.Time
}

func (c *cache[V]) get(key string, compute func() (V, error)) (V, error) {
	c.mu.Lock()
	entry, now := c.entries[key], time.Now()
	if !now.Before(entry.expires) {
		if c.entries == nil || len(c.entries) >= c.limit {
			c.entries = map[string]cacheEntry[V]{}
		}
		entry = cacheEntry[V]{sync.OnceValues(compute), now.Add(c.lifetime)}
		c.entries[key] = entry
	}
	c.mu.Unlock()

	value, err := entry.value()
	if err != nil {
		c.mu.Lock()
		delete(c.entries, key)
		c.mu.Unlock()
	}
	return value, err
}
