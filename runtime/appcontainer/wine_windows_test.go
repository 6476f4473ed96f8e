//go:build wine

package appcontainer

import _ "unsafe" // for go:linkname

// Wine 8 answers the call behind os.RemoveAll with an error that Go does not
// take as a reason to use the older one. This is Go's own switch for testing that.
//
//go:linkname deleteTheOldWay internal/syscall/windows.TestDeleteatFallback
var deleteTheOldWay bool

func init() { deleteTheOldWay = true }
