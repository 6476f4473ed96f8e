package appcontainer

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/windows"

	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// An event stands in for a file, because Wine reduces a file's list to its mode.
func TestWindowsReadsOurLists(t *testing.T) {
	attributes := &windows.SecurityAttributes{SecurityDescriptor: must(windows.SecurityDescriptorFromString("D:P(D;;0x1;;;AN)(A;;0x1f0003;;;WD)"))}
	attributes.Length = uint32(unsafe.Sizeof(*attributes))
	o := &file{handle: must(windows.CreateEvent(attributes, 0, 0, windows.StringToUTF16Ptr(rand.Text())))}
	defer windows.CloseHandle(o.handle) //nolint:errcheck // a test's
	sddl := func() string {
		return must(windows.GetSecurityInfo(o.handle, windows.SE_KERNEL_OBJECT, windows.DACL_SECURITY_INFORMATION)).String()
	}
	before, reader := sddl(), readerOf(`C:\tools`)
	must(0, assign(o, reader, right{mayChange, 0}, right{mayWrite, toChildren | inheritOnly}))
	name := (*windows.SID)(unsafe.Pointer(&reader[0])).String()
	if want := "(A;;0x1201bf;;;" + name + ")(A;OICIIO;0x1301bf;;;" + name + ")"; !strings.HasPrefix(name, "S-1-15-3-1024-") || !strings.Contains(sddl(), want) {
		t.Errorf("%s lacks %s", sddl(), want)
	}
	if must(0, assign(o, reader)); sddl() != before {
		t.Errorf("%s was left as %s", before, sddl())
	}
}

func TestWalkVisitsEachFileOnce(t *testing.T) {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	long := filepath.Join("a", strings.Repeat("é", 100), strings.Repeat("x", 200))
	must(0, os.MkdirAll(filepath.Join(dir, long), 0o700))
	// Open with no sharing, as a running program's files often are.
	busy := must(windows.CreateFile(windows.StringToUTF16Ptr(filepath.Join(dir, "busy")), windows.GENERIC_WRITE, 0, nil, windows.CREATE_NEW, 0, 0))
	defer windows.CloseHandle(busy) //nolint:errcheck // a test's
	root := must(disk(openVolume).open(dir, true))
	defer root.close()
	var mu sync.Mutex
	var got []string
	must(0, walk{visit: func(o object, path string, _ bool) error {
		mu.Lock()
		defer mu.Unlock()
		must(0, assign(o, runID(1), right{mayRead, 0}))
		got = append(got, path[len(dir)+1:])
		return nil
	}}.below(root, dir))
	if slices.Sort(got); !slices.Equal(got, []string{"a", filepath.Dir(long), long, "busy"}) {
		t.Errorf("visited %q", got)
	}
	if err := repay(loan{To: runID(1), Trees: []string{dir, filepath.Join(dir, "gone", "too")}}); err != nil {
		t.Error(err)
	}
}

func TestChangesTakeTurns(t *testing.T) {
	var group errgroup.Group
	count := 0
	for range 8 {
		group.Go(func() error {
			return exclusively(func() error {
				seen := count
				time.Sleep(time.Millisecond)
				count = seen + 1
				return nil
			})
		})
	}
	if err := group.Wait(); err != nil || count != 8 {
		t.Errorf("%d of 8 changes were kept: %v", count, err)
	}
}

// Wine keeps no lists on files, so there this shows only that each call works
// and that the janitor finishes.
func TestGrantsOnTheRealDisk(t *testing.T) {
	home := newHome(t)
	tool, hidden := filepath.Join(home, "tool"), filepath.Join(home, "work", "sub", ".env")
	for _, path := range []string{filepath.Join(tool, "tool.exe"), hidden, filepath.Join(home, "work", ".envrc")} {
		must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("x"), 0o600)))
	}
	t.Setenv("PATH", tool)
	var notices strings.Builder
	job := &runtime.Job{Notices: &notices}
	stage(t.Context(), home, profiles.Policy{}, job)
	defer job.Journal.End() // with the loan outstanding, as if sbx had died
	c := newContainer(job.Plan, must(os.Executable()))
	// The others are the machine's, and no test's to change.
	foreign := func(path string) bool { return !runtime.Within(path, job.Plan.Roots.Home) }
	isForeign := func(e runtime.Entry) bool { return foreign(e.Path) }
	c.grants.waypoints = slices.DeleteFunc(c.grants.waypoints, foreign)
	c.grants.trees, c.grants.kept = slices.DeleteFunc(c.grants.trees, isForeign), slices.DeleteFunc(c.grants.kept, isForeign)
	if err := c.grant(job, runID(1)); err != nil || len(c.identity().Capabilities) != 1 || !strings.Contains(notices.String(), "tool") {
		t.Fatalf("got %v, %d identifiers, and the notices %q", err, len(c.ids), &notices)
	}
	must(0, Clean(job.Plan.StateRoot))
	if notes := must(os.ReadDir(filepath.Join(job.Plan.StateRoot, keptDir))); len(notes) != 1 {
		t.Errorf("cleaning beside a live run left %d toolchains granted, want 1", len(notes))
	}

	must(0, os.Remove(filepath.Join(home, "work", ".envrc")))
	ctx, fail := context.WithCancelCause(t.Context())
	c.watch(ctx, fail)
	if err := context.Cause(ctx); !strings.Contains(err.Error(), ".envrc was replaced or removed") {
		t.Errorf("the run was stopped with %v", err)
	}
}

func TestPathsAreSpelledAsOnDisk(t *testing.T) {
	home := newHome(t)
	must(0, os.MkdirAll(filepath.Join(home, "work", "Private"), 0o700))
	job := &runtime.Job{}
	stage(t.Context(), home, profiles.Policy{Hide: []string{strings.ToUpper(filepath.ToSlash(home)) + "/WORK/private"}}, job)
	defer job.Journal.End()
	if e := job.Plan.Paths.At(filepath.Join(job.Plan.Roots.Workspace, "Private", "file")); e.Access != runtime.Hidden {
		t.Errorf("got %+v", e)
	}
}
