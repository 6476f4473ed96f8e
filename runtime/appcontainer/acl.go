// Package appcontainer is the native engine on Windows. The guest runs in an
// AppContainer with no network, inside a job, and reaches only the files whose
// access lists name that container.
package appcontainer

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/runtime"
)

// sid is a security identifier in Windows's binary form.
type sid []byte

// packageAuthority makes S-1-15-parts..., the form of every AppContainer's identifier.
func packageAuthority(parts ...uint32) sid {
	id := sid{1, byte(len(parts)), 0, 0, 0, 0, 0, 15}
	for _, part := range parts {
		id = binary.LittleEndian.AppendUint32(id, part)
	}
	return id
}

// everyContainer is ALL APPLICATION PACKAGES and its restricted twin.
func everyContainer() []sid { return []sid{packageAuthority(2, 1), packageAuthority(2, 2)} }

// readerOf is a capability that means nothing to Windows but the right to read one tree.
func readerOf(path string) sid {
	parts := []uint32{3, 1024}
	digest := sha256.Sum256([]byte("sbx-run reads " + fold(path)))
	for part := range slices.Chunk(digest[:], 4) {
		parts = append(parts, binary.LittleEndian.Uint32(part))
	}
	return packageAuthority(parts...)
}

func fold(path string) string { return strings.ToUpper(path) }

// Access masks. None has WRITE_DAC, nor FILE_DELETE_CHILD, with which a
// directory's writer could remove or rename any file in it.
const (
	mayLook   = 0x120088 // attributes, which realpath asks of each ancestor
	mayRead   = 0x1200A9
	mayChange = 0x1201BF
	mayDelete = 0x010000
	mayWrite  = mayChange | mayDelete

	anyReading = 0x90000001 // data, or a generic right that includes it
	anyWriting = 0x500D0046 // data, deleting, ownership or the list itself
)

// An entry's flags.
const (
	toChildren  = 0x03 // OBJECT_INHERIT_ACE and CONTAINER_INHERIT_ACE
	inheritOnly = 0x08
	inherited   = 0x10
)

// right is one entry that allows.
type right struct {
	mask  uint32
	flags byte
}

// acl is a discretionary access list. Entries stay as Windows wrote them, so
// that taking ours out leaves the list as it was.
type acl struct {
	revision byte
	entries  []ace
}

// ace is a type, flags and a size; if it allows, a mask and a sid follow.
type ace []byte

const headerSize = 8 // of a list, and of an entry before its sid

func (e ace) allows(who sid) bool {
	return e[0] == 0 && len(e) > headerSize && bytes.HasPrefix(e[headerSize:], who)
}

func (e ace) mask() uint32 { return binary.LittleEndian.Uint32(e[4:]) }

func parseACL(raw []byte) (acl, error) {
	errDamaged := errors.New("its access list is damaged")
	if len(raw) < headerSize {
		return acl{}, errDamaged
	}
	list, rest := acl{revision: raw[0]}, raw[headerSize:]
	for range binary.LittleEndian.Uint16(raw[4:]) {
		if len(rest) < 4 {
			return acl{}, errDamaged
		}
		size := int(binary.LittleEndian.Uint16(rest[2:]))
		if size < 4 || size > len(rest) {
			return acl{}, errDamaged
		}
		list.entries, rest = append(list.entries, rest[:size]), rest[size:]
	}
	return list, nil
}

func (a acl) encode() ([]byte, error) {
	raw := append([]byte{a.revision, 0, 0, 0, 0, 0, 0, 0}, slices.Concat(a.entries...)...)
	if len(raw) > math.MaxUint16 {
		return nil, errors.New("its access list is full")
	}
	binary.LittleEndian.PutUint16(raw[2:], uint16(len(raw)))
	binary.LittleEndian.PutUint16(raw[4:], uint16(len(a.entries)))
	return raw, nil
}

// with returns the list in which who has exactly these rights. They go after
// the file's own entries and before the inherited ones, as Windows expects.
func (a acl) with(who sid, rights ...right) acl {
	entries := slices.DeleteFunc(slices.Clone(a.entries), func(e ace) bool { return e.allows(who) })
	at := slices.IndexFunc(entries, func(e ace) bool { return e[1]&inherited != 0 })
	if at < 0 {
		at = len(entries)
	}
	for i, r := range rights {
		e := binary.LittleEndian.AppendUint16([]byte{0, r.flags}, uint16(headerSize+len(who)))
		entries = slices.Insert(entries, at+i, append(binary.LittleEndian.AppendUint32(e, r.mask), who...))
	}
	return acl{a.revision, entries}
}

// reach is the most that the list may let a container with these identifiers
// do. Entries that deny do not count: they are reported not to bind one.
func (a acl) reach(ids ...sid) runtime.Access {
	var mask uint32
	for _, e := range a.entries {
		if e[1]&inheritOnly == 0 && slices.ContainsFunc(ids, e.allows) {
			mask |= e.mask()
		}
	}
	switch {
	case mask&anyWriting != 0:
		return runtime.Write
	case mask&anyReading != 0:
		return runtime.Read
	}
	return runtime.Hidden
}
