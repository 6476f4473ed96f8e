package toolchain

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// cacheLifetime bounds the effect of what stamps cannot see, such as a shim
// that now leads to another version.
const cacheLifetime = 24 * time.Hour

// cachedAnswer holds for as long as the files behind it stay as they were.
type cachedAnswer struct {
	Registry Registry
	Stamps   []fileStamp
	Expires  int64
}

// fileStamp has a zero time for a file that does not exist.
type fileStamp struct {
	Path           string
	Size, Modified int64
}

func stamp(paths []string) []fileStamp {
	stamps := make([]fileStamp, len(paths))
	for i, path := range paths {
		stamps[i] = stampOf(path)
	}
	return stamps
}

func stampOf(path string) fileStamp {
	info, err := os.Stat(path)
	if err != nil {
		return fileStamp{Path: path}
	}
	return fileStamp{path, info.Size(), info.ModTime().UnixNano()}
}

// cacheEntry is the file for one question. It is empty where there is no safe
// place for one.
type cacheEntry string

func (h Host) cacheEntry(r *resolver, preset, program string, env []string) cacheEntry {
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q", r.resolve(program).path, env))
	file := filepath.Join(h.CacheDir, "registries", fmt.Sprintf("%s-%x.json", preset, key[:16]))
	if h.checkSetting(r, file) != nil {
		return ""
	}
	return cacheEntry(file)
}

func (c cacheEntry) load() (cachedAnswer, bool) {
	var answer cachedAnswer
	data, err := os.ReadFile(string(c))
	if err != nil || json.Unmarshal(data, &answer) != nil || time.Now().Unix() > answer.Expires {
		return answer, false
	}
	return answer, !slices.ContainsFunc(answer.Stamps, func(s fileStamp) bool { return s != stampOf(s.Path) })
}

// store does its best: without it the next run only asks again. A reader that
// meets a half-written entry finds invalid JSON, and does the same.
func (c cacheEntry) store(answer cachedAnswer) {
	answer.Expires = time.Now().Add(cacheLifetime).Unix()
	data, err := json.Marshal(answer)
	if c != "" && err == nil && os.MkdirAll(filepath.Dir(string(c)), 0o700) == nil {
		_ = os.WriteFile(string(c), data, 0o600)
	}
}
