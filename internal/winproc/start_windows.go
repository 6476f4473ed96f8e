package winproc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Attributes that x/sys does not name.
const (
	attributeSecurityCapabilities = 0x00020009
	attributeJobList              = 0x0002000D
)

// Program is an executable and its command line, which it splits itself.
type Program struct{ path, line string }

// Command runs the program at path, with argv as it is to see it.
func Command(path string, argv []string) (Program, error) {
	if !isBatch(path) {
		return Program{path, windows.ComposeCommandLine(argv)}, nil
	}
	line, err := batchLine(path, argv[1:])
	if err != nil {
		return Program{}, err
	}
	return Shell(line)
}

// Shell runs a line through the system's cmd.exe.
func Shell(line string) (Program, error) {
	system, err := windows.GetSystemDirectory()
	return Program{filepath.Join(system, "cmd.exe"), `cmd.exe /d /v:off /s /c "` + line + `"`}, err
}

// Container is an AppContainer's identity.
type Container struct {
	Package      *windows.SID
	Capabilities []windows.SIDAndAttributes
}

// Spec describes a process.
type Spec struct {
	Program
	Dir string
	Env []string
	// Stdio holds its standard streams, or 0 for none.
	Stdio [3]windows.Handle
	// Inherit lists its other handles, which keep their values. All must come
	// from Inheritable.
	Inherit []windows.Handle
	// OwnConsole gives it a hidden console, away from this process's keyboard and Ctrl-C.
	OwnConsole bool
	Container  *Container
	Limits     Limits
}

// Inheritable returns copies of the files' handles for a Spec, and 0 for a nil
// file. Call release once the process has started.
func Inheritable(files ...*os.File) (handles []windows.Handle, release func(), err error) {
	handles = make([]windows.Handle, len(files))
	release = func() {
		for _, handle := range handles {
			if handle != 0 {
				_ = windows.CloseHandle(handle)
			}
		}
	}
	self := windows.CurrentProcess()
	for i, file := range files {
		if file == nil {
			continue
		}
		if err := windows.DuplicateHandle(self, windows.Handle(file.Fd()), self, &handles[i], 0, true, windows.DUPLICATE_SAME_ACCESS); err != nil {
			release()
			return nil, nil, fmt.Errorf("pass on %s: %w", file.Name(), err)
		}
	}
	return handles, release, nil
}

// Start starts a process in a new job, which nothing can leave and which dies
// with this process.
func Start(spec Spec) (*Tree, error) {
	tree, err := newTree(spec.Limits)
	if err != nil {
		return nil, fmt.Errorf("make a job object: %w", err)
	}
	if tree.first, err = create(spec, tree.job); err != nil {
		tree.Close()
		return nil, err
	}
	return tree, nil
}

// securityCapabilities is SECURITY_CAPABILITIES.
type securityCapabilities struct {
	container    *windows.SID
	capabilities *windows.SIDAndAttributes
	count, _     uint32
}

func create(spec Spec, job windows.Handle) (windows.Handle, error) {
	attributes, err := windows.NewProcThreadAttributeList(3)
	if err != nil {
		return 0, err
	}
	defer attributes.Delete()
	err = attributes.Update(attributeJobList, unsafe.Pointer(&job), unsafe.Sizeof(job))
	handles := slices.DeleteFunc(slices.Concat(spec.Stdio[:], spec.Inherit), func(h windows.Handle) bool { return h == 0 })
	if err == nil && len(handles) > 0 {
		err = attributes.Update(windows.PROC_THREAD_ATTRIBUTE_HANDLE_LIST, unsafe.Pointer(&handles[0]), uintptr(len(handles))*unsafe.Sizeof(job))
	}
	if c := spec.Container; err == nil && c != nil {
		security := securityCapabilities{container: c.Package, count: uint32(len(c.Capabilities))}
		if security.count > 0 {
			security.capabilities = &c.Capabilities[0]
		}
		if err = attributes.Update(attributeSecurityCapabilities, unsafe.Pointer(&security), unsafe.Sizeof(security)); err != nil {
			err = fmt.Errorf("enter an AppContainer: %w", err)
		}
	}
	path, pathErr := windows.UTF16PtrFromString(spec.path)
	line, lineErr := windows.UTF16PtrFromString(spec.line)
	dir, dirErr := windows.UTF16PtrFromString(spec.Dir)
	env, envErr := environmentBlock(spec.Env)
	if err := errors.Join(err, pathErr, lineErr, dirErr, envErr); err != nil {
		return 0, err
	}
	startup := windows.StartupInfoEx{ProcThreadAttributeList: attributes.List()}
	startup.Cb, startup.Flags = uint32(unsafe.Sizeof(startup)), windows.STARTF_USESTDHANDLES
	startup.StdInput, startup.StdOutput, startup.StdErr = spec.Stdio[0], spec.Stdio[1], spec.Stdio[2]
	flags := uint32(windows.EXTENDED_STARTUPINFO_PRESENT | windows.CREATE_UNICODE_ENVIRONMENT)
	if spec.OwnConsole {
		flags |= windows.CREATE_NO_WINDOW
	}
	var made windows.ProcessInformation
	err = windows.CreateProcess(path, line, nil, nil, len(handles) > 0, flags, &env[0], dir, &startup.StartupInfo, &made)
	runtime.KeepAlive(spec)
	if err != nil {
		return 0, err
	}
	_ = windows.CloseHandle(made.Thread)
	return made.Process, nil
}
