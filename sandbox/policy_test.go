package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sbx-run/sbx/profiles"
)

func newSandbox(t *testing.T, policy profiles.Policy) *Sandbox {
	t.Helper()
	s, err := New(Config{Workspace: t.TempDir(), Engine: "native", Policy: policy})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestOneOfManyGrantsWins(t *testing.T) {
	s := newSandbox(t, profiles.Policy{})
	digest := s.Digest()
	var won, stale atomic.Int32
	var all sync.WaitGroup
	for i := range 100 {
		all.Go(func() {
			if _, err := s.Grant(digest, fmt.Sprintf("host%d.test", i)); err == nil {
				won.Add(1)
			} else if _, ok := errors.AsType[*StaleDigestError](err); ok {
				stale.Add(1)
			}
		})
	}
	all.Wait()
	if won.Load() != 1 || stale.Load() != 99 || len(s.Policy().Allow) != 1 {
		t.Errorf("%d won, %d were stale, and the policy allows %q", won.Load(), stale.Load(), s.Policy().Allow)
	}
}

func TestGrantTakesOneDestination(t *testing.T) {
	s := newSandbox(t, profiles.Policy{})
	for _, rule := range []string{"a.test,b.test", "@npm", ""} {
		if _, err := s.Grant(s.Digest(), rule); err == nil {
			t.Errorf("granted %q as %q", rule, s.Policy().Allow)
		}
	}
}

func TestReplaceRefusesOnlyWiderPolicies(t *testing.T) {
	data, elsewhere := t.TempDir(), t.TempDir()
	if err := errors.Join(os.Symlink(elsewhere, filepath.Join(data, "link")), os.Mkdir(filepath.Join(data, "sub"), 0o755)); err != nil {
		t.Fatal(err)
	}
	old := profiles.Policy{Allow: []string{"a.test", "b.test"}, Read: []string{data}, Timeout: time.Minute}
	for name, c := range map[string]struct {
		change func(*profiles.Policy)
		wider  bool
	}{
		"fewer rules":      {func(p *profiles.Policy) { p.Allow = []string{"A.test.:443"} }, false},
		"a deeper path":    {func(p *profiles.Policy) { p.Read = []string{filepath.Join(data, "sub")} }, false},
		"a link that left": {func(p *profiles.Policy) { p.Read = []string{filepath.Join(data, "link")} }, true},
		"no timeout":       {func(p *profiles.Policy) { p.Timeout = 0 }, true},
	} {
		s, next := newSandbox(t, old), old.Clone()
		before := s.Digest()
		c.change(&next)
		_, err := s.Replace(next)
		if _, wider := errors.AsType[*WiderError](err); wider != c.wider || (s.Digest() == before) != c.wider {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := s.Widen(s.Digest(), next); err != nil {
			t.Errorf("%s, with authority: %v", name, err)
		}
	}
}

func TestLinkPlantedUnderAnEarlierPolicyGrantsNothing(t *testing.T) {
	data, secret := t.TempDir(), t.TempDir()
	out := filepath.Join(data, "out")
	s := newSandbox(t, profiles.Policy{Write: []string{data}})
	_, err := s.Replace(profiles.Policy{Write: []string{out}})
	if err := errors.Join(err, os.Symlink(secret, out)); err != nil {
		t.Fatal(err)
	}
	if access, _, err := s.CheckPath(t.Context(), secret); err == nil || !strings.Contains(err.Error(), "symbolic link") {
		t.Errorf("the link's target is %s: %v", access, err)
	}
}

func TestPolicyIsCopiedBothWays(t *testing.T) {
	given := profiles.Policy{Allow: []string{"a.test"}}
	s := newSandbox(t, given)
	given.Allow[0], s.Policy().Allow[0] = "*", "*"
	if !slices.Equal(s.Policy().Allow, []string{"a.test"}) {
		t.Errorf("the policy became %q", s.Policy().Allow)
	}
}

func TestUnsupportedSystemRunsNothing(t *testing.T) {
	for _, name := range []string{"auto", "native"} {
		engines, err := chooseEngines(name, nil)
		if _, typed := errors.AsType[*UnsupportedError](err); !typed || engines != nil {
			t.Errorf("%s: %v, %v", name, engines, err)
		}
	}
}

func TestClosedSandboxRunsNothing(t *testing.T) {
	s := newSandbox(t, profiles.Policy{})
	_ = s.Close()
	if _, err := s.Exec(context.Background(), Script{Line: "exit 0"}); !errors.Is(err, ErrClosed) {
		t.Error(err)
	}
}
