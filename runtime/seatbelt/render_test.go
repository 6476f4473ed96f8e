package seatbelt

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx-run/sbx/runtime"
)

func rendered(t fataler, b boundary) *compiled {
	t.Helper()
	p, err := b.render()
	if err != nil {
		t.Fatalf("render: %v", err)
	}
	return compile(t, p.arguments())
}

// access sums up the verdicts on a regular file, which must agree with each other.
func (c *compiled) access(path string) runtime.Access {
	c.t.Helper()
	all := func(denial string, operations ...string) bool {
		first := c.verdict(operations[0], request{path: path, vnode: "REGULAR-FILE"})
		for _, operation := range operations {
			if got := c.verdict(operation, request{path: path, vnode: "REGULAR-FILE"}); (got == "") != (first == "") {
				c.t.Fatalf("%q: %s gives %q but %s gives %q", path, operations[0], first, operation, got)
			}
		}
		if first != "" && first != denial {
			c.t.Fatalf("%q: %s fails with %s, want %s", path, operations[0], first, denial)
		}
		return first == ""
	}
	reads := all("ENOENT", "file-read-data", "file-read-xattr", "file-clone", "process-exec")
	switch writes := all("EPERM", "file-write-data", "file-write-mode", "file-link"); {
	case writes && !reads:
		c.t.Fatalf("%q can be written but not read", path)
	case writes:
		return runtime.Write
	case reads:
		return runtime.Read
	}
	return runtime.Hidden
}

func shown(a runtime.Access) runtime.Access {
	if a < runtime.Read {
		return runtime.Hidden
	}
	return a
}

var oddNames = []string{"a", "ab", "a b", `q"q`, `b\`, "n\nl", `")) (allow default) (("`, "é", "x=y", "[.*", ";"}

func pathsOf(names []string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(names), 1, 4), func(parts []string) string { return filepath.Clean("/" + strings.Join(parts, "/")) })
}

func TestRulesGiveTheTablesVerdict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Few names at a time, so that paths nest.
		paths := pathsOf(rapid.SliceOfNDistinct(rapid.SampledFrom(oddNames), 2, 3, rapid.ID).Draw(t, "names"))
		accesses := rapid.MapOfN(paths, rapid.Uint8Max(uint8(runtime.Write)), 1, 12).Draw(t, "entries")
		if rapid.Bool().Draw(t, "reads the host") {
			accesses[filepath.Clean("/")] = uint8(runtime.Read)
		}
		plan := &runtime.Plan{Scratch: "/scratch"}
		plan.Roots.Workspace = paths.Draw(t, "workspace")
		for _, path := range slices.Sorted(maps.Keys(accesses)) {
			plan.Paths = append(plan.Paths, runtime.Entry{Path: path, Access: runtime.Access(accesses[path]), Dir: true})
		}
		c := rendered(t, boundary{Plan: plan, guest: "/sbx", rootNames: []string{"a"}})

		for _, path := range rapid.SliceOfN(paths, 20, 20).Draw(t, "probes") {
			want := shown(plan.Paths.At(path).Access)
			if got := c.access(path); got != want {
				t.Fatalf("%q: access %d, want %d", path, got, want)
			}
			holdsRule := slices.ContainsFunc(plan.Paths, func(e runtime.Entry) bool { return runtime.Within(e.Path, path) })
			for _, operation := range []string{"file-write-unlink", "file-write-create"} {
				if got := c.verdict(operation, request{path: path}) == ""; got != (want == runtime.Write && !holdsRule) {
					t.Fatalf("%q: %s allowed is %v, with access %d and a rule below it %v", path, operation, got, want, holdsRule)
				}
			}
			leadsOn := slices.ContainsFunc(plan.Paths, func(e runtime.Entry) bool { return e.Access >= runtime.Read && runtime.Within(e.Path, path) })
			if got := c.verdict("file-read-metadata", request{path: path}) == ""; got != (want >= runtime.Read || leadsOn) {
				t.Fatalf("%q: stat allowed is %v", path, got)
			}
		}
	})
}

func TestTooManyPaths(t *testing.T) {
	_, err := boundary{Plan: &runtime.Plan{Paths: make(runtime.Table, maxEntries+1)}}.render()
	if err == nil || !strings.Contains(err.Error(), "too many paths") {
		t.Errorf("got %v", err)
	}
}
