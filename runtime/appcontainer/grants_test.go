package appcontainer

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/sbx-run/sbx/runtime"
)

func runID(n uint32) sid { return packageAuthority(2, n, 2, 3, 4, 5, 6, 7) }

func (v *volume) table(accesses map[string]runtime.Access) (table runtime.Table) {
	for path, access := range accesses {
		table = append(table, runtime.Entry{Path: at(path), Access: access, Dir: v.dirs[at(path)]})
	}
	slices.SortFunc(table, func(a, b runtime.Entry) int { return strings.Compare(a.Path, b.Path) })
	return table
}

func fullVolume() (v *volume, names []string) {
	for _, a := range []string{"a", "b"} {
		for _, b := range []string{"a", "a b"} {
			names = append(names, a+"/", a+"/"+b+"/", a+"/"+b+"/c/", a+"/"+b+"/c/file", a+"/"+b+"/file")
		}
	}
	return newVolume(names...), slices.Compact(slices.Sorted(slices.Values(names)))
}

// journalled returns a loan as the janitor reads it.
func journalled(l loan) (read loan) {
	if err := json.Unmarshal(must(json.Marshal(l)), &read); err != nil {
		panic(err)
	}
	return read
}

func TestConcurrentRunsEachGetTheirTable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v, names := fullVolume()
		before := maps.Clone(v.lists)
		accesses := rapid.MapOfN(rapid.SampledFrom(names), rapid.SampledFrom([]runtime.Access{runtime.Hidden, runtime.Redacted, runtime.Read, runtime.Write}), 1, 6)
		var tables [2]runtime.Table
		var loans [2]loan
		for i := range tables {
			tables[i] = v.table(accesses.Draw(t, "table"))
			g := planGrants(tables[i], nil, nil)
			loans[i] = journalled(g.loan(runID(uint32(i)), ""))
			if err := g.apply(v.disk, loans[i].To); err != nil {
				t.Fatal(err)
			}
			if err := g.check(v.disk, []sid{loans[i].To}); err != nil {
				t.Fatal(err)
			}
		}
		for _, path := range v.paths() {
			if v.dirs[path] && path != volumeRoot {
				v.create(filepath.Join(path, "made", "later"), false)
			}
		}
		holds := func(i int) {
			for _, path := range v.paths()[1:] {
				want := tables[i].At(path).Access
				if want < runtime.Read {
					want = runtime.Hidden
				}
				if got := v.access(path, loans[i].To); got != want {
					t.Fatalf("run %d, %s: access %d, want %d", i, path, got, want)
				}
				pinned := v.dirs[path] && slices.ContainsFunc(tables[i], func(e runtime.Entry) bool { return runtime.Within(e.Path, path) })
				if got := v.movable(path, loans[i].To); got != (want == runtime.Write && !pinned) {
					t.Fatalf("run %d, %s: movable is %v", i, path, got)
				}
			}
		}
		holds(0)
		holds(1)
		first := rapid.IntRange(0, 1).Draw(t, "first to end")
		if err := loans[first].revoke(v.disk); err != nil {
			t.Fatal(err)
		}
		holds(1 - first)
		if err := loans[1-first].revoke(v.disk); err != nil {
			t.Fatal(err)
		}
		for path, list := range v.lists {
			if old := before[path]; old != nil && !bytes.Equal(old, list) || len(must(parseACL(list)).entries) != 1 {
				t.Fatalf("%s: the list is left as %x", path, list)
			}
		}
	})
}

func TestAGrantCutShortIsRepaired(t *testing.T) {
	for n := 1; ; n++ {
		v, _ := fullVolume()
		before := maps.Clone(v.lists)
		g := planGrants(v.table(map[string]runtime.Access{"a/a": runtime.Write, "a/a/c": runtime.Read, "b/a/file": runtime.Read}), nil, nil)
		v.failAt = n
		finished := g.apply(v.disk, runID(1)) == nil
		v.failAt = 0
		if err := journalled(g.loan(runID(1), "")).revoke(v.disk); err != nil || !cmp.Equal(before, v.lists) {
			t.Fatalf("cut at write %d: %v\n%s", n, err, cmp.Diff(before, v.lists))
		}
		if finished {
			return
		}
	}
}

func TestMasksAreChecked(t *testing.T) {
	for want, change := range map[string]func(*volume){
		".env was replaced":              func(v *volume) { v.create(at("w/.env"), false) },
		".envrc was replaced or removed": func(v *volume) { delete(v.lists, at("w/.envrc")) },
		".env: its permissions":          func(v *volume) { v.share("w/.env", mayRead) },
		".envrc: its permissions":        func(v *volume) { v.share("w/.envrc", 0x10000000) },
	} {
		v := newVolume("w/.env", "w/.envrc", "w/.netrc")
		g := planGrants(v.table(map[string]runtime.Access{"w": runtime.Write, "w/.env": runtime.Hidden, "w/.netrc": runtime.Hidden, "w/.envrc": runtime.Read}), nil, nil)
		if err := g.apply(v.disk, runID(1)); err != nil {
			t.Fatal(err)
		}
		// Neither of these gives anything away.
		delete(v.lists, at("w/.netrc"))
		v.share("w/.envrc", mayRead)
		if err := g.check(v.disk, []sid{runID(1)}); err != nil {
			t.Fatal(err)
		}
		change(v)
		if err := g.check(v.disk, []sid{runID(1)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func (v *volume) share(path string, mask uint32) {
	v.lists[at(path)] = must(must(parseACL(v.lists[at(path)])).with(everyContainer()[0], right{mask, 0}).encode())
}

func TestToolchainsAreGrantedOnce(t *testing.T) {
	v := newVolume("rust/lib/std", "node/bin/node", "node/etc/npmrc", "theirs/tool", "pf/open/git", "pf/closed/node")
	v.foreign[at("theirs")] = true
	v.share("pf/open", mayRead)
	before, state := maps.Clone(v.lists), t.TempDir()
	run := func(n uint32, accesses map[string]runtime.Access) []sid {
		table := v.table(accesses)
		for i := range table {
			table[i].Toolchain = true
		}
		g := planGrants(table, []string{at("pf")}, []string{at("pf/open"), at("pf/closed"), at("unlisted")})
		readers := must(g.keep(v.disk, state, io.Discard))
		if err := g.apply(v.disk, runID(n)); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := g.loan(runID(n), "").revoke(v.disk); err != nil {
				t.Error(err)
			}
		})
		return append(readers, runID(n))
	}
	t.Cleanup(func() {
		if err := releaseKept(v.disk, state); err != nil || !cmp.Equal(before, v.lists) {
			t.Errorf("after cleaning: %v\n%s", err, cmp.Diff(before, v.lists))
		}
	})
	all := map[string]runtime.Access{"rust": runtime.Read, "node": runtime.Read, "theirs": runtime.Read, "pf": runtime.Read}
	run(1, all)
	v.writes = 0
	second := run(2, all)
	if v.writes != 1 { // the root's waypoint
		t.Errorf("the second run changed %d lists", v.writes)
	}
	third := run(3, map[string]runtime.Access{"node": runtime.Read, "node/etc/npmrc": runtime.Hidden})
	for path, want := range map[string][2]bool{
		"rust/lib/std": {true, false}, "node/bin/node": {true, true}, "node/etc/npmrc": {true, false},
		"theirs/tool": {}, "pf/closed/node": {true, false},
	} {
		if got := [2]bool{v.access(at(path), second...) == runtime.Read, v.access(at(path), third...) == runtime.Read}; got != want {
			t.Errorf("%s: readable to the two runs is %v, want %v", path, got, want)
		}
	}
}

func TestSharedWriteAccessIsRefusedWhereItMatters(t *testing.T) {
	reader := readerOf(at("tool"))
	for path, refused := range map[string]bool{"w/sub/.git/config": true, "w/sub": true, "w": true, "w/plain": false} {
		for _, who := range []sid{everyContainer()[0], reader} {
			v := newVolume("w/sub/.git/config", "w/plain")
			v.lists[at(path)] = must(must(parseACL(v.lists[at(path)])).with(who, right{0x1F01FF, 0}).encode())
			g := planGrants(v.table(map[string]runtime.Access{"w": runtime.Write, "w/sub/.git": runtime.Read}), nil, nil)
			if err := g.apply(v.disk, runID(1), reader); errors.Is(err, errShared) != refused || !refused && err != nil {
				t.Errorf("%s: got %v", path, err)
			}
		}
	}
}

func TestAForeignWorkspaceIsRefused(t *testing.T) {
	v := newVolume("w/file")
	v.foreign[at("w")] = true
	err := planGrants(v.table(map[string]runtime.Access{"w": runtime.Write}), nil, nil).apply(v.disk, runID(1))
	if err == nil || !strings.Contains(err.Error(), "permission denied") || v.writes > 0 {
		t.Errorf("got %v after %d changes", err, v.writes)
	}
}

func FuzzParseACL(f *testing.F) {
	f.Add(must(acl{revision: 2}.with(owner, right{mayRead, inherited}).encode()))
	f.Add([]byte{2, 0, 12, 0, 1, 0, 0, 0, 0, 0, 4, 0})
	f.Fuzz(func(t *testing.T, raw []byte) {
		list, err := parseACL(raw)
		if err != nil || slices.ContainsFunc(list.entries, func(e ace) bool { return e.allows(runID(1)) }) {
			return
		}
		granted := list.with(runID(1), right{mayRead, 0})
		if granted.reach(runID(1)) != runtime.Read || !slices.EqualFunc(granted.with(runID(1)).entries, list.entries, slices.Equal) {
			t.Errorf("%x became %x", list.entries, granted.entries)
		}
	})
}
