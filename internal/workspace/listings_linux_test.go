package workspace

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// newSettledFixture has a tree that is large and old enough for its listings to be kept.
func newSettledFixture(t *testing.T) *fixture {
	t.Helper()
	t.Setenv("TMPDIR", "/dev/shm") // tmpfs, which is faithful
	f := newFixture(t, `repo .; for i in $(seq 300); do mkdir -p d$i/in; (cd d$i/in; touch 1 2 3 4 5 6 7 8 9); done; touch d1/in/.envrc`)
	f.State = t.TempDir()
	time.Sleep(settling + 50*time.Millisecond)
	return f
}

// runOnce scans and sweeps as one process does, with script in between.
func (f *fixture) runOnce(script, setAside string) *listings {
	f.Helper()
	survey, err := Scan(f.Options)
	f.must(err)
	f.sh(script)
	f.expectSweep(survey.Baseline, setAside)
	return survey.Baseline.listings
}

// inEach repeats a script in every folder, since only some are walked from kept listings.
func inEach(script string) string { return `for d in d*/in; do (cd $d; ` + script + `); done` }

func everywhere(t *testing.T, f *fixture, prefix, name string) (words string) {
	t.Helper()
	dirs, _ := filepath.Glob(f.Root + "/d*/in")
	for _, dir := range dirs {
		words += " " + prefix + f.short(dir) + "/" + name
	}
	return words
}

func TestKeptListingsMissNoChange(t *testing.T) {
	const clean = "ro:.git ro:d1/in/.envrc"
	// A change that puts the modification time back is still one.
	const backdated = `; touch -r 1 .`
	for name, check := range map[string]func(*testing.T, *fixture){
		"between runs": func(t *testing.T, f *fixture) {
			f.sh(inEach(`echo secret > .env` + backdated))
			f.expectEntries(clean + everywhere(t, f, "hide:", ".env"))
		},
		"during a run": func(t *testing.T, f *fixture) {
			f.runOnce(inEach(`echo gitdir: / > .git`+backdated), everywhere(t, f, "", ".git"))
		},
		"kept findings": func(t *testing.T, f *fixture) {
			f.sh(inEach(`echo secret > .env`))
			dirs, _ := filepath.Glob(f.Root + "/d*/in")
			for _, dir := range dirs {
				socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: dir + "/s"})
				f.must(err)
				socket.SetUnlinkOnClose(false)
				f.must(socket.Close())
			}
			time.Sleep(settling + 50*time.Millisecond)
			f.runOnce("", "")
			f.expectEntries(clean + everywhere(t, f, "hide:", ".env") + everywhere(t, f, "hide:", "s"))
		},
		"damaged file": func(_ *testing.T, f *fixture) {
			file := f.runOnce("", "").file
			data, err := os.ReadFile(file)
			f.must(err)
			data[len(data)/2] ^= 1
			f.must(os.WriteFile(file, data, 0o600))
			l := &listings{root: f.Root, state: f.State}
			if l.load(); len(l.known) != 0 {
				f.Errorf("took %d listings from it", len(l.known))
			}
			f.expectEntries(clean)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newSettledFixture(t)
			f.runOnce("", "")
			if again := f.runOnce("", ""); len(again.known) < 400 || again.fresh >= worthSaving {
				t.Fatalf("the second run knew %d listings, of which it made %d", len(again.known), again.fresh)
			}
			check(t, f)
		})
	}
}

func TestAListingIsNotKeptUntilItSettles(t *testing.T) {
	t.Setenv("TMPDIR", "/dev/shm")
	root := t.TempDir()
	l := &listings{root: root, state: t.TempDir()}
	for want, change := range []func(){func() { _ = os.Chmod(root, 0o700) }, func() { time.Sleep(settling + 50*time.Millisecond) }} {
		change()
		if err := l.readDir(root, func(rawEntry) bool { return true }); err != nil || len(l.known) != want {
			t.Errorf("%d listings, want %d: %v", len(l.known), want, err)
		}
	}
}
