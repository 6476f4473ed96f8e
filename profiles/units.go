package profiles

import (
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/sbx-run/sbx/internal/hint"
)

// minMemory tells a forgotten unit from a limit that someone meant.
const minMemory = 1 << 20

// ParseMemory reads a size such as 512m or 2GiB, in powers of 1024. A bare
// number is bytes, and 0 means no limit.
func ParseMemory(s string) (int64, error) {
	const maxMemory = 1 << 60 // an overflow gives the largest or the smallest integer
	size, err := units.RAMInBytes(strings.TrimSpace(s))
	if err != nil || size > maxMemory || size < minMemory && s != "0" {
		return 0, hint.Errorf("write a size of at least 1m with its unit, such as 512m or 2g", "bad memory limit %q", s)
	}
	return size, nil
}

// ParseTimeout reads a duration such as 90s or 1h30m. A bare number is seconds,
// and 0 means no limit.
func ParseTimeout(s string) (time.Duration, error) {
	text := strings.TrimSpace(s)
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout < 0 {
		return 0, hint.Errorf("write seconds, or a duration such as 90s, 10m or 1h30m", "bad timeout %q", s)
	}
	return timeout, nil
}
