package appcontainer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	goruntime "runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/windows"
)

// file is an object on a real volume.
type file struct {
	*os.File
	handle windows.Handle
	// control is the security descriptor's flags, as acl last saw them.
	control windows.SECURITY_DESCRIPTOR_CONTROL
}

func openVolume(root string) (object, error) {
	if volume, named := strings.CutPrefix(root, `\\?\`); named {
		root = volume // where a mounted folder leads
	} else if share, remote := strings.CutPrefix(root, `\\`); remote {
		root = `UNC\` + share
	}
	return openFile(0, `\??\`+strings.TrimSuffix(root, `\`)+`\`, false)
}

func (f *file) open(name string, dir bool) (object, error) { return openFile(f.handle, name, dir) }

// openFile asks for no access to a file's data, so no other program's sharing
// mode is in the way and no cloud file is fetched.
func openFile(parent windows.Handle, name string, dir bool) (object, error) {
	objectName, err := windows.NewNTUnicodeString(name)
	if err != nil {
		return nil, err
	}
	attributes := &windows.OBJECT_ATTRIBUTES{RootDirectory: parent, ObjectName: objectName, Attributes: windows.OBJ_CASE_INSENSITIVE}
	attributes.Length = uint32(unsafe.Sizeof(*attributes))
	access := uint32(windows.SYNCHRONIZE | windows.FILE_READ_ATTRIBUTES)
	options := uint32(windows.FILE_OPEN_REPARSE_POINT | windows.FILE_SYNCHRONOUS_IO_NONALERT)
	if dir {
		access, options = access|windows.FILE_LIST_DIRECTORY, options|windows.FILE_DIRECTORY_FILE
	}
	var handle windows.Handle
	// As much as the caller may have: what is missing shows when it is used.
	for _, more := range []uint32{windows.READ_CONTROL | windows.WRITE_DAC, windows.READ_CONTROL, 0} {
		err = windows.NtCreateFile(&handle, access|more, attributes, &windows.IO_STATUS_BLOCK{}, nil, 0,
			windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE|windows.FILE_SHARE_DELETE, windows.FILE_OPEN, options, 0, 0)
		if !errors.Is(err, windows.STATUS_ACCESS_DENIED) {
			break
		}
	}
	switch status, _ := errors.AsType[windows.NTStatus](err); status {
	case 0:
		return &file{File: os.NewFile(uintptr(handle), name), handle: handle}, nil
	case windows.STATUS_DELETE_PENDING, windows.STATUS_NOT_A_DIRECTORY:
		return nil, fs.ErrNotExist
	case windows.STATUS_SHARING_VIOLATION:
		return nil, fs.ErrPermission
	default:
		return nil, status.Errno()
	}
}

func (f *file) children() ([]fs.DirEntry, error) { return f.ReadDir(-1) }

func (f *file) close() { _ = f.Close() }

// The layout of a self-relative security descriptor.
const (
	controlAt, daclOffsetAt, descriptorSize = 2, 16, 20
)

// acl reads the descriptor as it is stored. GetSecurityInfo would rewrite one
// that predates automatic inheritance.
func (f *file) acl() (acl, error) {
	query := system().querySecurity
	raw := make([]byte, 512)
	for {
		var needed uint32
		ok, _, err := query.Call(uintptr(f.handle), windows.DACL_SECURITY_INFORMATION,
			uintptr(unsafe.Pointer(&raw[0])), uintptr(len(raw)), uintptr(unsafe.Pointer(&needed)))
		if ok != 0 {
			break
		}
		if errors.Is(err, windows.ERROR_NOT_SUPPORTED) || errors.Is(err, windows.ERROR_INVALID_FUNCTION) {
			return acl{}, errNoACL
		} else if int(needed) <= len(raw) {
			return acl{}, err
		}
		raw = make([]byte, needed)
	}
	f.control = windows.SECURITY_DESCRIPTOR_CONTROL(binary.LittleEndian.Uint16(raw[controlAt:]))
	at := int(binary.LittleEndian.Uint32(raw[daclOffsetAt:]))
	if f.control&windows.SE_DACL_PRESENT == 0 || at == 0 || at > len(raw) {
		return acl{}, errNoACL
	}
	return parseACL(raw[at:])
}

func (f *file) setACL(list acl) error {
	encoded, err := list.encode()
	if err != nil {
		return err
	}
	control := windows.SE_SELF_RELATIVE | windows.SE_DACL_PRESENT | f.control&(windows.SE_DACL_PROTECTED|windows.SE_DACL_AUTO_INHERITED)
	if control&windows.SE_DACL_AUTO_INHERITED != 0 {
		control |= windows.SE_DACL_AUTO_INHERIT_REQ // without which Windows drops that flag
	}
	raw := append(make([]byte, descriptorSize, descriptorSize+len(encoded)+int(unsafe.Sizeof(windows.SECURITY_DESCRIPTOR{}))), encoded...)
	raw[0] = 1 // the revision
	binary.LittleEndian.PutUint16(raw[controlAt:], uint16(control))
	binary.LittleEndian.PutUint32(raw[daclOffsetAt:], descriptorSize)
	return windows.SetKernelObjectSecurity(f.handle, windows.DACL_SECURITY_INFORMATION, (*windows.SECURITY_DESCRIPTOR)(unsafe.Pointer(&raw[0])))
}

// exclusively keeps the user's other runs from changing access lists or
// profiles meanwhile: a change reads a whole list and writes it back.
func exclusively(do func() error) error {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	// By default an elevated run's mutex would be closed to the others.
	owner, err := windows.SecurityDescriptorFromString("D:(A;;GA;;;" + user.User.Sid.String() + ")")
	if err != nil {
		return err
	}
	attributes := &windows.SecurityAttributes{SecurityDescriptor: owner}
	attributes.Length = uint32(unsafe.Sizeof(*attributes))
	mutex, err := windows.CreateMutex(attributes, false, windows.StringToUTF16Ptr(`Global\sbx-run-acl-`+user.User.Sid.String()))
	if mutex == 0 {
		return fmt.Errorf("open the lock on access lists: %w", err)
	}
	defer windows.CloseHandle(mutex) //nolint:errcheck // nothing is buffered
	// A thread owns a mutex. If its process dies, the next waiter gets it.
	goruntime.LockOSThread()
	defer goruntime.UnlockOSThread()
	if _, err := windows.WaitForSingleObject(mutex, windows.INFINITE); err != nil {
		return fmt.Errorf("wait for the lock on access lists: %w", err)
	}
	defer windows.ReleaseMutex(mutex) //nolint:errcheck // this thread holds it
	return do()
}
