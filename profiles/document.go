package profiles

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/sbx-run/sbx/internal/hint"
)

const (
	formatVersion = 1
	byteOrderMark = "\uFEFF"
)

// document is a profile file: its settings, and where each stands in the text.
type document struct {
	name     string
	text     []byte // without a byte-order mark
	settings []setting
}

type setting struct {
	key   string
	value any
	at    unstable.Range   // the key
	items []unstable.Range // the elements, if the value is a list
}

func parseDocument(name string, data []byte) (*document, error) {
	doc := &document{name: name, text: bytes.TrimPrefix(data, []byte(byteOrderMark))}
	if !utf8.Valid(doc.text) || bytes.IndexByte(doc.text, 0) >= 0 {
		return nil, hint.Errorf("save it as UTF-8", "%s is not UTF-8 text, as TOML must be", name)
	}
	var values map[string]any
	if err := toml.Unmarshal(doc.text, &values); err != nil {
		if decode, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := decode.Position()
			name = fmt.Sprintf("%s:%d", name, line)
		}
		return nil, hint.Errorf(`a profile is TOML, with lines such as allow = ["example.com"]`, "%s: %s", name, strings.TrimPrefix(err.Error(), "toml: "))
	}
	// The decoder keeps no positions, so the parser gives those.
	var parser unstable.Parser
	for parser.Reset(doc.text); parser.NextExpression(); {
		node := parser.Expression()
		keys := node.Key()
		keys.Next()
		s := setting{key: string(keys.Node().Data), at: keys.Node().Raw}
		s.value = values[s.key]
		if node.Kind != unstable.KeyValue {
			return nil, doc.errorAt(s.at, hint.Errorf("put every key at the top level", "a profile has no tables, but here is [%s]", s.key))
		}
		for items := node.Value().Children(); items.Next(); {
			s.items = append(s.items, items.Node().Raw)
		}
		doc.settings = append(doc.settings, s)
	}
	return doc, parser.Error()
}

func (doc *document) errorAt(at unstable.Range, err error) error {
	return fmt.Errorf("%s:%d: %w", doc.name, 1+bytes.Count(doc.text[:at.Offset], []byte("\n")), err)
}

func (doc *document) find(key string) (setting, bool) {
	for _, s := range doc.settings {
		if s.key == key {
			return s, true
		}
	}
	return setting{}, false
}

// policy applies the document on top of the profile that it extends.
func (doc *document) policy(load func(parent string) (Policy, error)) (Policy, error) {
	// First, since a later version may have keys that are unknown here.
	if s, ok := doc.find("version"); ok && s.value != int64(formatVersion) {
		err := fmt.Errorf("version must be the number %d", formatVersion)
		if version, _ := s.value.(int64); version > formatVersion {
			err = hint.Errorf("upgrade sbx", "the profile has version %d, and this sbx reads version %d", version, formatVersion)
		}
		return Policy{}, doc.errorAt(s.at, err)
	}
	var p Policy
	if s, ok := doc.find("extends"); ok {
		var parent string
		err := decode(&parent, s.value)
		if err == nil {
			p, err = load(parent)
		}
		if err != nil {
			return Policy{}, doc.errorAt(s.at, fmt.Errorf("extends: %w", err))
		}
	}
	for _, s := range doc.settings {
		if s.key == "version" || s.key == "extends" {
			continue
		}
		if err := doc.apply(&p, s); err != nil {
			return Policy{}, err
		}
	}
	return p, nil
}

// apply validates as it goes, so that an error names the line that caused it.
func (doc *document) apply(p *Policy, s setting) error {
	var own Policy
	field := own.field(s.key)
	if field == nil {
		return doc.errorAt(s.at, unknownKey(s.key))
	}
	list, isList := s.value.([]any)
	if isList && isListField(field) {
		for i, item := range list {
			var alone Policy
			err := decode(alone.field(s.key), []any{item})
			if err == nil {
				err = alone.Validate()
			}
			if err != nil {
				return doc.errorAt(s.itemAt(i), fmt.Errorf("%s: %w", s.key, err))
			}
		}
	} else {
		field = p.field(s.key) // not merged, so that false and 0 replace what is extended
	}
	err := decode(field, s.value)
	if err == nil {
		*p = p.Merge(own)
		err = p.Validate()
	}
	if err != nil {
		return doc.errorAt(s.at, fmt.Errorf("%s: %w", s.key, err))
	}
	return nil
}

// itemAt falls back on the key for the kinds of value that have no position.
func (s setting) itemAt(i int) unstable.Range {
	if i < len(s.items) && s.items[i].Length > 0 {
		return s.items[i]
	}
	return s.at
}
