package workspace

import (
	"bufio"
	"crypto/sha1" //nolint:gosec // git names objects with it
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// indexEntry is an entry of git's index. Its slices are valid only during the visit.
type indexEntry struct {
	name    []byte // empty in a split index, for an entry that replaces a shared one
	hash    []byte
	size    uint32 // a hint only: git does not keep it up to date
	gitlink bool   // git looks for a repository there
	sparse  bool   // stands for a whole directory
}

// steps splits the name into folded parts.
func (e indexEntry) steps() []string {
	return strings.Split(filepath.ToSlash(fold(string(e.name))), "/")
}

var errIndexFormat = errors.New("not a git index that sbx can read")

// readIndex visits the entries of a git directory's index and, if that is
// split, those of the shared index too, superseded or not.
func readIndex(dir string, hashSize int, visit func(indexEntry)) error {
	read := func(name string, visit func(indexEntry)) (string, error) {
		file, size, err := openRegular(filepath.Join(dir, name), 2<<30)
		if err != nil {
			return "", err
		}
		defer file.Close()
		return parseIndex(io.LimitReader(file, size-int64(hashSize)), hashSize, visit)
	}
	namelessGitlink := false
	shared, err := read("index", func(e indexEntry) {
		namelessGitlink = namelessGitlink || e.gitlink && len(e.name) == 0
		visit(e)
	})
	if err != nil || strings.Trim(shared, "0") == "" {
		return err
	}
	_, err = read("sharedindex."+shared, func(e indexEntry) {
		e.gitlink = e.gitlink || namelessGitlink // any of them may be the one replaced
		visit(e)
	})
	return err
}

// parseIndex reads gitformat-index(5), versions 2 to 4, less the final
// checksum. It returns the name of the shared index, if there is one.
func parseIndex(source io.Reader, hashSize int, visit func(indexEntry)) (shared string, err error) {
	r := bufio.NewReaderSize(source, 32<<10)
	var header [12]byte
	if _, err := io.ReadFull(r, header[:]); err != nil || string(header[:4]) != "DIRC" {
		return "", errIndexFormat
	}
	version := binary.BigEndian.Uint32(header[4:])
	if version < 2 || version > 4 {
		return "", fmt.Errorf("%w: version %d", errIndexFormat, version)
	}
	const modeAt, sizeAt, hashAt, extendedFlag, lengthMask = 24, 36, 40, 0x4000, 0xfff
	fixed := make([]byte, hashAt+hashSize+2)
	var name []byte
	for range binary.BigEndian.Uint32(header[8:]) {
		if _, err := io.ReadFull(r, fixed); err != nil {
			return "", errIndexFormat
		}
		flags, length := binary.BigEndian.Uint16(fixed[hashAt+hashSize:]), len(fixed)
		if flags&extendedFlag != 0 {
			n, _ := r.Discard(2) // if short, reading the name fails
			length += n
		}
		keep := 0
		if version == 4 {
			keep = len(name) - readOffset(r)
		}
		rest, err := r.ReadSlice(0)
		if err != nil || keep < 0 || keep+len(rest) > r.Size() {
			return "", errIndexFormat
		}
		name = append(name[:keep], rest[:len(rest)-1]...)
		if min(len(name), lengthMask) != int(flags&lengthMask) {
			return "", errIndexFormat
		}
		if version < 4 {
			if _, err := r.Discard(-(length + len(rest)) & 7); err != nil {
				return "", errIndexFormat
			}
		}
		kind := binary.BigEndian.Uint32(fixed[modeAt:]) & 0o170000
		visit(indexEntry{
			name: name, hash: fixed[hashAt : hashAt+hashSize], size: binary.BigEndian.Uint32(fixed[sizeAt:]),
			gitlink: kind == 0o160000, sparse: kind == 0o040000,
		})
	}
	return findSharedIndex(r, hashSize)
}

// readOffset reads git's variable-length number. A bad one exceeds any name's length.
func readOffset(r io.ByteReader) int {
	const tooLong = 1 << 20
	for n := 0; n < tooLong; n++ {
		b, err := r.ReadByte()
		if err != nil {
			break
		}
		if n = n<<7 | int(b&0x7f); b&0x80 == 0 {
			return n
		}
	}
	return tooLong
}

func findSharedIndex(r *bufio.Reader, hashSize int) (shared string, err error) {
	for range 64 {
		var header [8]byte
		if _, err := io.ReadFull(r, header[:]); err == io.EOF {
			return shared, nil
		} else if err != nil {
			break
		}
		if string(header[:4]) == "link" {
			hash, _ := r.Peek(hashSize)
			shared = hex.EncodeToString(hash)
		}
		if _, err := r.Discard(int(binary.BigEndian.Uint32(header[4:]))); err != nil {
			break
		}
	}
	return "", errIndexFormat
}

// blob is a file's content as the index knows it.
type blob struct {
	hash string
	size int
}

// isStaged reports whether one of the blobs is content, with either line ending.
func isStaged(blobs []blob, content string) bool {
	return slices.ContainsFunc(blobs, func(b blob) bool {
		return b.holds(content) || b.holds(strings.ReplaceAll(content, "\r\n", "\n"))
	})
}

func (b blob) holds(content string) bool {
	object := []byte("blob " + strconv.Itoa(len(content)) + "\x00" + content)
	if len(b.hash) == sha256.Size {
		sum := sha256.Sum256(object)
		return string(sum[:]) == b.hash
	}
	sum := sha1.Sum(object) //nolint:gosec // git names objects with it
	return string(sum[:]) == b.hash
}
