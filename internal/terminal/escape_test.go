package terminal

import "testing"

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`plain "é" C:\dir`:       `plain "é" C:\dir`,
		"a\nb\r\x1b]0;title\a":   `a\nb\r\x1b]0;title\a`,
		"\xff\u009b\u202e\u2028": `\xff\u009b\u202e\u2028`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %s, want %s", text, got, want)
		}
	}
}
