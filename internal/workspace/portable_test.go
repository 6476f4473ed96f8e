package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// This needs neither git nor a shell, so it runs on Windows too.
func TestScanAndSweepOnEverySystem(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(err)
	write := func(files map[string]string) {
		for name, text := range files {
			must(os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
			must(os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
		}
	}
	relative := func(path string) string { return filepath.ToSlash(path[len(root)+1:]) }

	write(map[string]string{".git/config": "[core]\nhooksPath = tools/hooks\n", "a/.ENV": "secret", ".Idea/x": ""})
	must(os.Link(filepath.Join(root, "a/.ENV"), filepath.Join(root, "alias")))
	survey, err := Scan(Options{Root: root})
	must(err)
	var got []string
	for _, e := range survey.Entries {
		got = append(got, relative(e.Path))
	}
	if want := []string{".Idea", ".git", "a/.ENV", "alias"}; !slices.Equal(got, want) {
		t.Errorf("entries %q, want %q", got, want)
	}

	write(map[string]string{".envrc": "", "tools/hooks/pre-commit": "", "b/.git/config": "[core]\nbare = false\npager = x\n"})
	moved, err := Sweep(survey.Baseline)
	must(err)
	got = nil
	for _, m := range moved {
		got = append(got, relative(m.Path))
	}
	if want := []string{".envrc", "tools/hooks", "b/.git/config"}; !slices.Equal(got, want) {
		t.Errorf("set aside %q, want %q", got, want)
	}
	if text, err := readSmall(filepath.Join(root, "b/.git/config")); text != "[core]\n\tbare = false\n" {
		t.Errorf("the new repository's config is %q, %v", text, err)
	}
}
