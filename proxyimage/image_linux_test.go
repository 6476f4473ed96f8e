package proxyimage

import (
	"bytes"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/hint"
)

func self(t *testing.T) *Executable {
	t.Helper()
	e, err := Find(runtime.GOARCH)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestInstalledCopyRuns(t *testing.T) {
	e := self(t)
	dir, err := e.Install(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	command := e.Command("-test.list", t.Name())
	for i, word := range command {
		command[i] = strings.Replace(word, Dir, dir, 1)
	}
	if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil || string(out) != t.Name()+"\n" {
		t.Errorf("%q: %s, %v", command, out, err)
	}
}

func TestOneNameIsOneImage(t *testing.T) {
	links := map[string]string{"/bin": "usr/bin", "/lib": "usr/lib", "/sbin": "usr/sbin"}
	a, b, other := self(t).Empty(links), self(t).Empty(links), self(t).Empty(map[string]string{"/bin": "usr/sbin"})
	first, err := a.Archive()
	second, _ := b.Archive()
	if err != nil || !bytes.Equal(first, second) || a.Name() != b.Name() || a.Name() == other.Name() {
		t.Errorf("%s, %s, %s: %v", a.Name(), b.Name(), other.Name(), err)
	}
}

func TestAnotherArchitectureNeedsItsOwnBuild(t *testing.T) {
	if _, err := Find("s390x"); !strings.Contains(hint.Of(err), "sbx-linux-s390x") {
		t.Errorf("%v, with the hint %q", err, hint.Of(err))
	}
}
