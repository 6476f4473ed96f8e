package github

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSelectOutputs(t *testing.T) {
	for _, tc := range []struct{ name, content, want, others, err string }{
		{name: "pair", content: "a=1=2<<3\n", want: "1=2<<3"},
		{name: "last holds", content: "a=1\n\na=2", want: "2"},
		{name: "block", content: "a<<E=F\nx\n\nb=y\nE=F\n", want: "x\n\nb=y"},
		{name: "saved on Windows", content: "\ufeffa<<E\r\nx\r\ny\r\nE\r\n", want: "x\ny"},
		{name: "undeclared", content: "A=0\na=1\nb=\xff\n", want: "1", others: "A b"},
		{name: "open block", content: "b=1\na<<E\nx\n", err: "line 2 starts a block"},
		{name: "empty delimiter", content: "a<<\n\n", err: "line 1 starts a block"},
		{name: "bare word", content: "a\n", err: "line 1 is neither"},
		{name: "binary", content: "a=\xff\n", err: "not UTF-8"},
		{name: "NUL", content: "a=\x00\n", err: "not UTF-8"},
		{name: "huge", content: "a=" + strings.Repeat("x", maxOutputs+1), err: "beyond 1 MiB"},
	} {
		values, others, err := SelectOutputs([]byte(tc.content), []string{"a"})
		if (err != nil) != (tc.err != "") || err != nil && !strings.Contains(err.Error(), tc.err) {
			t.Errorf("%s: error %v, want %q", tc.name, err, tc.err)
		} else if values["a"] != tc.want || len(values) > 1 || strings.Join(others, " ") != tc.others {
			t.Errorf("%s: got %q and %q", tc.name, values, others)
		}
	}
}

func TestNoValueStartsAnotherOutput(t *testing.T) {
	file := filepath.Join(t.TempDir(), "output")
	t.Setenv(OutputVariable, file)
	value := rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{"\n", "=", "<<", "EOF", "sbx-", "b", "é"})), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(rapid.SampledFrom([]string{"a", "b"}), value).Draw(t, "outputs")
		_ = os.Remove(file)
		if err := SetOutputs(want); err != nil {
			t.Fatal(err)
		}
		content, _ := os.ReadFile(file)
		if got, err := parseOutputs(string(content)); err != nil || !maps.Equal(got, want) {
			t.Fatalf("read back %q, %v", got, err)
		}
	})
}

func TestIsOutputName(t *testing.T) {
	if got := slices.DeleteFunc([]string{"a", "_Build-2", "", "2a", "-a", "a=b", "a<<b", "a\nb", "a b", "é"}, func(name string) bool {
		return !IsOutputName(name)
	}); !slices.Equal(got, []string{"a", "_Build-2"}) {
		t.Errorf("accepted %q", got)
	}
}

func TestInert(t *testing.T) {
	for line, want := range map[string]string{
		"denied [2001:db8::1]:443": "denied [2001:db8::1]:443",
		"a ##[add-path]b ##[c]":    `a ##\x5badd-path]b ##\x5bc]`,
		"#\u034f#\ufe00[add-path]": "#\u034f#\ufe00\\x5badd-path]",
	} {
		if got := Inert(line); got != want {
			t.Errorf("Inert(%q) = %q", line, got)
		}
	}
}
