package profiles

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

type list = []string

func TestValidate(t *testing.T) {
	for _, test := range []struct {
		policy     Policy
		want, hint string
	}{
		{Policy{ProxyCommand: "p", Allow: list{"a.test"}}, "cannot be combined", "drop"},
		{Policy{ProxyCommand: "p", Deny: list{"@npm"}}, "cannot be combined", "drop"},
		{Policy{ProxyCommand: "p", Secrets: list{"T@a.test"}}, "cannot be combined", "drop"},
		{Policy{Secrets: list{"T@a.test"}, Env: list{"T"}}, "T is a secret", "drop --env T"},
		{Policy{Secrets: list{"T"}}, "NAME@RULE", "NPM_TOKEN@@npm"},
		{Policy{Secrets: list{"T=hunter2@a.test"}}, "NAME@RULE", ""},
		{Policy{Secrets: list{"T@@nope"}}, "secret T: unknown preset", "@npm"},
		{Policy{Secrets: list{"T@npm"}, Allow: list{"npm:443"}}, "both a preset and an allowed host", "T@@npm"},
		{Policy{Env: list{"A=hunter2", "A"}}, "A is given twice", ""},
		{Policy{Env: list{"=hunter2"}}, "bad variable", "NAME=VALUE"},
		{Policy{Env: list{"A,B"}}, "bad variable", "one NAME"},
		{Policy{Read: list{""}}, "a path is empty", ""},
		{Policy{Hide: list{"~other/x"}}, "only ~ and ~/", ""},
		{Policy{Timeout: -1}, "negative", ""},
		{Policy{Publish: []uint16{0}}, "a port is", ""},
		{Policy{Publish: []uint16{80}, HostPorts: []uint16{80}}, "port 80 is given to both", ""},
		{Policy{ProxyCommand: " "}, "blank", ""},
	} {
		err := test.policy.Validate()
		if wantError(t, err, test.want, test.hint); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error holds a value: %v", err)
		}
	}
	if err := (Policy{ProxyCommand: "p", Allow: list{"", ","}, Env: list{"A", "A", "B="}, Read: list{"~", "x"}, Hide: list{"x"}}).Validate(); err != nil {
		t.Error(err)
	}
}

func TestUnits(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "512m": 512 << 20, "1.5 GiB": 3 << 29, "2GB": 2 << 30, "1048576": 1 << 20,
		"": -1, "512": -1, "0.1": -1, "-1g": -1, "1,5g": -1, "1e30g": -1, "2x": -1,
	} {
		if got, err := ParseMemory(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("ParseMemory(%q) = %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]time.Duration{
		"0": 0, "90": 90 * time.Second, "0.5": time.Second / 2, "1h30m": 90 * time.Minute,
		"": -1, "-1": -1, "inf": -1, "1m30": -1, "99999999999999": -1,
	} {
		if got, err := ParseTimeout(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("ParseTimeout(%q) = %v, %v", text, got, err)
		}
	}
}

// oneFieldEach holds, for each field of Policy, a policy that sets only that.
func oneFieldEach() map[string]Policy {
	policies := map[string]Policy{}
	for i := range reflect.TypeFor[Policy]().NumField() {
		var p Policy
		switch field := reflect.ValueOf(&p).Elem().Field(i); field.Interface().(type) {
		case []string:
			field.Set(reflect.ValueOf(list{"x.test"}))
		case []uint16:
			field.Set(reflect.ValueOf([]uint16{1}))
		case string:
			field.SetString("x.test")
		case bool:
			field.SetBool(true)
		case float64:
			field.SetFloat(1)
		default:
			field.SetInt(1)
		}
		if p.Secrets != nil {
			p.Secrets = list{"T@x.test"}
		}
		policies[reflect.TypeFor[Policy]().Field(i).Name] = p
	}
	return policies
}

func TestEveryFieldIsClonedDigestedAndCompared(t *testing.T) {
	digests := map[string]string{digest(t, Policy{}): "Files"}
	for name, p := range oneFieldEach() {
		clone := p.Clone()
		if !reflect.DeepEqual(clone, p) || !reflect.DeepEqual(p.Merge(Policy{}), p) {
			t.Errorf("%s is lost in a merge", name)
		}
		if a, b := reflect.ValueOf(p).FieldByName(name), reflect.ValueOf(clone).FieldByName(name); a.Kind() == reflect.Slice && a.Pointer() == b.Pointer() {
			t.Errorf("a clone shares %s", name)
		}
		if other, ok := digests[digest(t, p)]; ok != (name == "Files") {
			t.Errorf("%s has the digest of %q", name, other)
		}
		digests[digest(t, p)] = name

		base := Policy{}
		if name == "Deny" {
			base.Allow = list{"*"}
		}
		p = base.Merge(p)
		if changes := len(wider(t, p, base)) + len(wider(t, base, p)); (changes == 0) != (name == "Files") {
			t.Errorf("%s gives %d widenings", name, changes)
		}
	}
}
