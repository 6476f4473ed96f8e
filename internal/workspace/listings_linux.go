package workspace

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// settling keeps out a directory that changed so lately that the kernel's
	// coarse clock could give the next change the same time.
	settling = time.Second
	// worthSaving is how many new listings pay for writing the file.
	worthSaving = 64
	// keptFor is how long a workspace's file stays after it was written.
	keptFor = 7 * 24 * time.Hour

	zfsMagic = 0x2fc12fc1
)

// faithful lists the file systems whose change times come from this kernel alone.
var faithful = []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, zfsMagic}

// A stamp names one state of one directory: every change to its entries or its
// mode moves its change time, which no process can set.
type stamp struct{ device, inode, changed uint64 }

func stampOf(st *unix.Stat_t) stamp { return stamp{st.Dev, st.Ino, uint64(st.Ctim.Nano())} }

// listings spares a walk the directories that are as an earlier walk saw them,
// in this run or another. Asking for a stamp costs a tenth of listing.
type listings struct {
	root, state string

	loading sync.Once
	file    string // empty where listings cannot be trusted
	device  uint64

	mu    sync.Mutex
	known map[stamp]listing
	fresh int
}

type listing struct {
	entries string // each is the high byte of its mode, its name and a NUL
	used    bool
}

// readDir is like the function, but may leave out entries that cannot matter to a walk.
func (l *listings) readDir(dir string, visit func(rawEntry) bool) error {
	if l.loading.Do(l.load); l.file == "" {
		return readDir(dir, visit)
	}
	var st unix.Stat_t
	if unix.Lstat(dir, &st) == nil {
		if entries, ok := l.recall(stampOf(&st)); ok {
			replay(entries, visit)
			return nil
		}
	}
	fd, err := openDir(dir)
	if err != nil {
		return err
	}
	defer unix.Close(fd) //nolint:errcheck // only read
	// By descriptor, since another run may have put another directory at that
	// path. A time in whole seconds was made up, or is too coarse.
	settled := time.Now().Add(-settling).UnixNano()
	if unix.Fstat(fd, &st) != nil || st.Dev != l.device || st.Ctim.Nano() > settled || st.Ctim.Nsec == 0 {
		return readEntries(fd, dir, visit)
	}
	var entries []byte
	complete := true
	err = readEntries(fd, dir, func(e rawEntry) bool {
		if e.concernsWalk() {
			entries = append(append(append(entries, byte(e.mode>>24)), e.name...), 0)
		}
		complete = visit(e)
		return complete
	})
	if err == nil && complete {
		l.remember(stampOf(&st), string(entries))
	}
	return err
}

func replay(entries string, visit func(rawEntry) bool) {
	for more := true; more && entries != ""; {
		mode := fs.FileMode(entries[0]) << 24
		var name string
		name, entries, _ = strings.Cut(entries[1:], "\x00")
		more = visit(rawEntry{name: []byte(name), mode: mode})
	}
}

func (l *listings) recall(s stamp) (entries string, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	found, ok := l.known[s]
	if ok && !found.used {
		l.known[s] = listing{found.entries, true}
	}
	return found.entries, ok
}

func (l *listings) remember(s stamp, entries string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.known[s] = listing{entries, true}
	l.fresh++
}

// The file is a checksum, then for each listing its stamp, its length and its entries.
const checksumSize, recordHead = 4, 28

var order = binary.LittleEndian

// load takes a file that is missing, torn or damaged for an empty one.
func (l *listings) load() {
	var system unix.Statfs_t
	if l.state == "" || unix.Statfs(l.root, &system) != nil || !slices.Contains(faithful, uint32(system.Type)) {
		return
	}
	// A release that looks for other names must not take these listings for complete.
	key := sha256.Sum256(fmt.Appendf(nil, "1 %q %q %q", l.root, protectedNames, SecretPatterns()))
	l.file, l.device = filepath.Join(l.state, "listings", fmt.Sprintf("%x", key[:16])), factsOf(l.root).device
	data, _ := os.ReadFile(l.file)
	l.known = make(map[stamp]listing, len(data)/recordHead)
	if len(data) < checksumSize || order.Uint32(data) != crc32.ChecksumIEEE(data[checksumSize:]) {
		return
	}
	for data = data[checksumSize:]; len(data) >= recordHead; {
		end := min(recordHead+int(order.Uint32(data[24:])), len(data))
		l.known[stamp{order.Uint64(data), order.Uint64(data[8:]), order.Uint64(data[16:])}] = listing{entries: string(data[recordHead:end])}
		data = data[end:]
	}
}

// save does its best: without the file the next run only lists again.
func (l *listings) save() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fresh < worthSaving {
		return
	}
	l.fresh = 0
	data := make([]byte, checksumSize)
	for s, found := range l.known {
		if found.used {
			data = order.AppendUint64(order.AppendUint64(order.AppendUint64(data, s.device), s.inode), s.changed)
			data = append(order.AppendUint32(data, uint32(len(found.entries))), found.entries...)
		}
	}
	order.PutUint32(data, crc32.ChecksumIEEE(data[checksumSize:]))
	dir := filepath.Dir(l.file)
	others, _ := os.ReadDir(dir)
	for _, other := range others {
		if info, err := other.Info(); err == nil && time.Since(info.ModTime()) > keptFor {
			_ = os.Remove(filepath.Join(dir, other.Name()))
		}
	}
	if os.MkdirAll(dir, 0o700) == nil {
		_ = os.WriteFile(l.file, data, 0o600)
	}
}
