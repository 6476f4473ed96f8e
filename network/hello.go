package network

import (
	"encoding/binary"
	"errors"
	"time"

	"golang.org/x/crypto/cryptobyte"
)

const (
	recordChangeCipher = 20
	recordAlert        = 21
	recordHandshake    = 22
	recordData         = 23
	recordHeader       = 5

	typeClientHello     = 1
	extensionServerName = 0

	// maxHello bounds a hello with its record headers. Real ones take about 2 KiB.
	maxHello = 32 << 10
)

var errBadHello = errors.New("the TLS hello is malformed, too long or incomplete")

func mayBeTLS(first byte) bool { return first >= recordChangeCipher && first <= recordData }

// screenHello checks the names in the TLS hello that c starts with, if it does.
func (g *Gate) screenHello(c *client, d destination) *refusal {
	_ = c.SetReadDeadline(time.Now().Add(g.headTimeout))
	names, err := peekServerNames(c)
	_ = c.SetReadDeadline(time.Time{})
	if err != nil {
		return &refusal{denied(err.Error(), "")}
	}
	for _, name := range names {
		if refused := g.checkName(d, "the TLS hello", name); refused != nil {
			return refused
		}
	}
	return nil
}

// peekServerNames returns the server names of a hello, and leaves it pending.
// Another protocol has none. TLS that starts with anything but a hello is an
// error, since servers skip a warning and go on to read one.
func peekServerNames(c *client) ([]string, error) {
	if c.fill(2) == nil && c.pending[1] >= 0x10 {
		return nil, nil
	}
	if c.fill(recordHeader+1) != nil {
		return nil, errBadHello
	}
	// Some servers take any low version number for the first record.
	first, major := c.pending[0], c.pending[1]
	if major != 3 && (first != recordAlert && first != recordHandshake || c.pending[recordHeader] != typeClientHello) {
		return nil, nil
	}

	var message []byte
	for start := 0; ; {
		if c.fill(start+recordHeader) != nil || c.pending[start] != recordHandshake {
			return nil, errBadHello
		}
		end := start + recordHeader + int(binary.BigEndian.Uint16(c.pending[start+3:]))
		if end > maxHello || c.fill(end) != nil {
			return nil, errBadHello
		}
		message, start = append(message, c.pending[start+recordHeader:end]...), end

		var kind uint8
		var hello cryptobyte.String
		if s := cryptobyte.String(message); s.ReadUint8(&kind) && s.ReadUint24LengthPrefixed(&hello) {
			if kind != typeClientHello || !s.Empty() {
				return nil, errBadHello
			}
			return serverNames(hello)
		}
	}
}

// serverNames returns every name in a hello, since servers differ on which of several counts.
func serverNames(hello cryptobyte.String) (names []string, err error) {
	const versionAndRandom = 2 + 32
	var skipped, extensions cryptobyte.String
	if !hello.Skip(versionAndRandom) || !hello.ReadUint8LengthPrefixed(&skipped) ||
		!hello.ReadUint16LengthPrefixed(&skipped) || !hello.ReadUint8LengthPrefixed(&skipped) {
		return nil, errBadHello
	}
	if !hello.Empty() && (!hello.ReadUint16LengthPrefixed(&extensions) || !hello.Empty()) {
		return nil, errBadHello
	}
	for !extensions.Empty() {
		var kind uint16
		var data, list, name cryptobyte.String
		if !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&data) {
			return nil, errBadHello
		}
		if kind != extensionServerName {
			continue
		}
		if !data.ReadUint16LengthPrefixed(&list) || !data.Empty() {
			return nil, errBadHello
		}
		for !list.Empty() {
			if !list.Skip(1) || !list.ReadUint16LengthPrefixed(&name) {
				return nil, errBadHello
			}
			names = append(names, string(name))
		}
	}
	return names, nil
}
