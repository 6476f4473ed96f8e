package appcontainer

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/winproc"
	"github.com/sbx-run/sbx/runtime"
)

// calls are the functions that x/sys lacks.
type calls struct{ createProfile, deleteProfile, querySecurity *windows.LazyProc }

var system = sync.OnceValue(func() calls {
	userenv := windows.NewLazySystemDLL("userenv.dll")
	return calls{
		createProfile: userenv.NewProc("CreateAppContainerProfile"),
		deleteProfile: userenv.NewProc("DeleteAppContainerProfile"),
		querySecurity: windows.NewLazySystemDLL("advapi32.dll").NewProc("GetKernelObjectSecurity"),
	}
})

const profileRecord, loanRecord = "appcontainer", "access-lists"

// Undos returns what the janitor needs for this engine's records.
func Undos() state.Undos {
	return state.Undos{
		profileRecord: state.UndoOf(func(_ context.Context, name string) error { return deleteProfile(name) }),
		loanRecord:    state.UndoOf(func(_ context.Context, l loan) error { return repay(l) }),
	}
}

// Clean takes back the grants that outlast a run, unless one may be using them.
func Clean(stateRoot string) error {
	return exclusively(func() error {
		if idle, err := state.Idle(stateRoot); !idle {
			return err
		}
		return releaseKept(openVolume, stateRoot)
	})
}

func repay(l loan) error { return exclusively(func() error { return l.revoke(openVolume) }) }

func createProfile(name string) (sid, error) {
	text := windows.StringToUTF16Ptr(name)
	var made *windows.SID
	result, _, _ := system().createProfile.Call(uintptr(unsafe.Pointer(text)), uintptr(unsafe.Pointer(text)), uintptr(unsafe.Pointer(text)),
		0, 0, uintptr(unsafe.Pointer(&made)))
	if int32(result) < 0 || made == nil {
		return nil, fmt.Errorf("make an AppContainer: %w", windows.Errno(uint32(result)))
	}
	defer windows.FreeSid(made) //nolint:errcheck // Windows made it
	return bytes.Clone(unsafe.Slice((*byte)(unsafe.Pointer(made)), made.Len())), nil
}

// deleteProfile succeeds if there is none.
func deleteProfile(name string) error {
	return exclusively(func() error {
		if err := system().deleteProfile.Find(); err != nil {
			return err
		}
		if result, _, _ := system().deleteProfile.Call(uintptr(unsafe.Pointer(windows.StringToUTF16Ptr(name)))); int32(result) < 0 {
			return fmt.Errorf("remove the AppContainer %s: %w", name, windows.Errno(uint32(result)))
		}
		return nil
	})
}

// container is one run's AppContainer, with its access to files.
type container struct {
	grants grants
	// ids is the package's identifier, then its capabilities.
	ids  []sid
	undo []func()
}

// newContainer plans, and changes nothing. guest is sbx's executable.
func newContainer(plan *runtime.Plan, guest string) *container {
	c := &container{grants: planGrants(plan.Paths, plan.View.System, closedTools(plan))}
	if plan.Paths.At(guest).Access < runtime.Read {
		c.grants.trees = append(c.grants.trees, runtime.Entry{Path: guest, Access: runtime.Read, Toolchain: true})
	}
	// The table leaves out what nothing around it shows, but Windows may show it.
	for _, named := range plan.Policy.Hide {
		if path, _, err := runtime.ResolvePath(plan.Roots.Abs(named)); err == nil && plan.Paths.Above(path).Access < runtime.Read {
			c.grants.masks = append(c.grants.masks, runtime.Entry{Path: path})
		}
	}
	return c
}

// create journals each step before it takes it. Call remove, even after an error.
func (c *container) create(job *runtime.Job) error {
	name := "sbx-run." + job.Journal.ID
	if err := c.journal(job, profileRecord, name, func() error { return deleteProfile(name) }); err != nil {
		return err
	}
	return exclusively(func() error {
		id, err := createProfile(name)
		if err != nil {
			return err
		}
		return c.grant(job, id)
	})
}

func (c *container) grant(job *runtime.Job, id sid) error {
	l := c.grants.loan(id, job.Plan.Scratch)
	if err := c.journal(job, loanRecord, l, func() error { return repay(l) }); err != nil {
		return err
	}
	readers, err := c.grants.keep(openVolume, job.Plan.StateRoot, job.Notices)
	if err != nil {
		return err
	}
	c.ids = append([]sid{id}, readers...)
	if err := c.grants.apply(openVolume, c.ids...); err != nil {
		return err
	}
	return c.grants.check(openVolume, c.ids)
}

// closedTools returns PATH's entries outside Windows's own directory. Some
// installers, such as Node's, close theirs to containers.
func closedTools(plan *runtime.Plan) []string {
	own, _ := windows.GetSystemWindowsDirectory()
	var tools []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if dir, _, err := runtime.ResolvePath(dir, plan.Untrusted()...); err == nil && !runtime.Within(strings.ToUpper(dir), strings.ToUpper(own)) {
			tools = append(tools, dir)
		}
	}
	return tools
}

func (c *container) journal(job *runtime.Job, kind string, data any, undo func() error) error {
	done, err := job.Journal.Record(kind, data)
	if err != nil {
		return err
	}
	c.undo = append(c.undo, func() {
		if err := undo(); err != nil {
			job.Step("left to the janitor: %v", err)
		} else {
			done()
		}
	})
	return nil
}

func (c *container) remove() {
	for _, undo := range slices.Backward(c.undo) {
		undo()
	}
}

func (c *container) identity() *winproc.Container {
	convert := func(id sid) *windows.SID { return (*windows.SID)(unsafe.Pointer(&id[0])) }
	identity := &winproc.Container{Package: convert(c.ids[0])}
	for _, id := range c.ids[1:] {
		identity.Capabilities = append(identity.Capabilities, windows.SIDAndAttributes{Sid: convert(id), Attributes: windows.SE_GROUP_ENABLED})
	}
	return identity
}

// watch stops the run when a mask has come off.
func (c *container) watch(ctx context.Context, fail context.CancelCauseFunc) {
	const interval = 100 * time.Millisecond
	for len(c.grants.masks) > 0 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		if err := c.grants.check(openVolume, c.ids); err != nil {
			fail(err)
			return
		}
	}
}
