//go:build unix

package workspace

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// prelude is shared by the tests' scripts. Whatever `arm` and `hook` plant leaves ~/ran if git runs it.
const prelude = `
repo() { git init -q "$@" && git -C "$1" commit -q --allow-empty -m first; }
save() { git add -A && git commit -qm save; }
arm() { git config -f "$1" core.fsmonitor "touch $HOME/ran #"; }
hook() { mkdir -p "$1"; printf '#!/bin/sh\ntouch ~/ran\n' > "$1/pre-commit"; chmod +x "$1/pre-commit"; }
gitlink() { git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),$1"; }
submodule() { repo ~/lib; git submodule -q add ~/lib "$1"; save; }
`

// fixture is a home directory with a workspace, ~/work, and real git.
type fixture struct {
	testing.TB
	Options
}

func newFixture(t testing.TB, script string) *fixture {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{t, Options{Home: home, Root: filepath.Join(home, "work")}}
	f.must(os.Mkdir(f.Root, 0o755))
	f.must(os.WriteFile(filepath.Join(home, ".gitconfig"),
		[]byte("[user]\nname = Tester\nemail = tester@example.test\n[protocol \"file\"]\nallow = always\n[init]\ndefaultBranch = main\n"), 0o644))
	f.sh(script)
	return f
}

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") || name == "XDG_CONFIG_HOME" {
			os.Unsetenv(name)
		}
	}
	os.Setenv("GIT_CONFIG_SYSTEM", os.DevNull)
	m.Run()
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) sh(script string) string {
	f.Helper()
	cmd := exec.Command("sh", "-ec", prelude+script)
	cmd.Dir, cmd.Env = f.Root, append(os.Environ(), "HOME="+f.Home)
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// paths resolves a list of names that start with ~/ or are relative to the workspace.
func (f *fixture) paths(names string) (paths []string) {
	for name := range strings.FieldsSeq(names) {
		paths = append(paths, filepath.Clean(anchor(f.Root, expandHome(name, f.Home))))
	}
	return paths
}

func (f *fixture) short(path string) string {
	if rest, ok := strings.CutPrefix(path, f.Root+"/"); ok {
		return rest
	}
	return strings.Replace(path, f.Home, "~", 1)
}

// scan passes the baseline through JSON, as the journal does.
func (f *fixture) scan() *Survey {
	f.Helper()
	survey, err := Scan(f.Options)
	f.must(err)
	text, err := json.Marshal(survey.Baseline)
	f.must(err)
	survey.Baseline = Baseline{}
	f.must(json.Unmarshal(text, &survey.Baseline))
	return survey
}

// expect compares words in any order.
func (f *fixture) expect(what string, got []string, want string) {
	f.Helper()
	if diff := cmp.Diff(slices.Sorted(strings.FieldsSeq(want)), slices.Sorted(slices.Values(got)), cmpopts.EquateEmpty()); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) expectEntries(want string) *Survey {
	f.Helper()
	survey := f.scan()
	var got []string
	for _, e := range survey.Entries {
		got = append(got, []string{"ro", "hide", "redact", "read", "write"}[e.Kind]+":"+f.short(e.Path))
		if !resolve("", e.Path).direct() {
			f.Errorf("%s is missing or not canonical", e.Path)
		}
	}
	f.expect("entries", got, want)
	return survey
}

var asideSuffix = regexp.MustCompile(`\.sbx-aside-[a-z2-7]{10}`)

func (f *fixture) expectSweep(b Baseline, want string) {
	f.Helper()
	moved, err := Sweep(b)
	f.must(err)
	var got []string
	for _, m := range moved {
		got = append(got, asideSuffix.ReplaceAllString(f.short(m.Path), ""))
		if !exists(m.MovedTo) {
			f.Errorf("%s was lost", m.Path)
		}
	}
	f.expect("set aside", got, want)
}
