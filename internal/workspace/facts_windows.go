package workspace

import "golang.org/x/sys/windows"

// longestDir leaves room below a folder for a name.
const longestDir = windows.MAX_LONG_PATH * 2 / 3

// factsOf describes path itself, not a link's target. It is zero on failure.
func factsOf(path string) fileFacts {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return fileFacts{}
	}
	const shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	handle, err := windows.CreateFile(name, 0, shareAll, nil, windows.OPEN_EXISTING,
		windows.FILE_FLAG_BACKUP_SEMANTICS|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return fileFacts{}
	}
	defer windows.CloseHandle(handle) //nolint:errcheck // opened only to ask
	var info windows.ByHandleFileInformation
	if windows.GetFileInformationByHandle(handle, &info) != nil {
		return fileFacts{}
	}
	return fileFacts{
		identity: identity{uint64(info.VolumeSerialNumber), uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow)},
		shared:   info.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY == 0 && info.NumberOfLinks > 1,
	}
}
