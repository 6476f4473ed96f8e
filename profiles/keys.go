package profiles

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/hint"
)

type keyedField struct {
	key   string // the flag's name, in snake case
	field any
}

func (p *Policy) fields() []keyedField {
	return []keyedField{
		{"allow", &p.Allow}, {"deny", &p.Deny}, {"secret", &p.Secrets}, {"env", &p.Env},
		{"read_host", &p.ReadHost}, {"read", &p.Read}, {"write", &p.Write}, {"hide", &p.Hide}, {"home", &p.Home},
		{"timeout", &p.Timeout}, {"memory", &p.Memory}, {"pids", &p.PIDs}, {"cpus", &p.CPUs},
		{"publish", &p.Publish}, {"host_port", &p.HostPorts}, {"socket", &p.Sockets},
		{"image", &p.Image}, {"setup", &p.Setup}, {"runtime", &p.Runtime}, {"proxy_command", &p.ProxyCommand},
	}
}

// field returns a pointer to the field for a profile key, or nil.
func (p *Policy) field(key string) any {
	for _, f := range p.fields() {
		if f.key == key {
			return f.field
		}
	}
	return nil
}

func unknownKey(key string) error {
	known := []string{"version", "extends"}
	for _, f := range new(Policy).fields() {
		known = append(known, f.key)
	}
	return hint.Errorf(suggest(key, "keys", known), "unknown key %q", key)
}

func isListField(field any) bool {
	switch field.(type) {
	case *[]string, *[]uint16:
		return true
	}
	return false
}

// decode stores a TOML value in a field.
func decode(field, value any) (err error) {
	var ok bool
	switch field := field.(type) {
	case *[]string:
		*field, err = decodeList[string](value)
	case *[]uint16:
		*field, err = decodeList[uint16](value)
	case *string:
		text, ok := value.(string)
		// TOML keeps the file's line ends within a multi-line string.
		*field = strings.ReplaceAll(text, "\r\n", "\n")
		err = expect(ok, "text in quotes")
	case *bool:
		*field, ok = value.(bool)
		err = expect(ok, "true or false")
	case *uint16:
		port, _ := value.(int64)
		if *field = uint16(port); port < 1 || port > math.MaxUint16 {
			err = errBadPort
		}
	case *int:
		n, ok := value.(int64)
		*field = int(n)
		err = expect(ok && n == int64(int32(n)), "a whole number")
	case *float64:
		if *field, ok = value.(float64); !ok {
			n, ok := value.(int64)
			*field = float64(n)
			err = expect(ok, "a number")
		}
	case *time.Duration:
		*field, err = ParseTimeout(fmt.Sprint(value))
	case *int64:
		*field, err = ParseMemory(fmt.Sprint(value))
	}
	return err
}

func decodeList[T any](value any) ([]T, error) {
	items, ok := value.([]any)
	if !ok {
		return nil, hint.Errorf("put it in [brackets], even if there is only one", "the value must be a list")
	}
	list := make([]T, len(items))
	for i, item := range items {
		if err := decode(&list[i], item); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func expect(ok bool, what string) error {
	if ok {
		return nil
	}
	return errors.New("the value must be " + what)
}
