package appcontainer

import (
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

const (
	// The container engines cannot show a Windows workspace.
	orWSL = "run the Linux sbx under WSL 2"

	noPorts    = "the sandbox has the host's port numbers, so one port cannot be both sides of a relay"
	noReadHost = "reading the rest of the host would mean changing the access list of every file on it"
)

func refuse(policy profiles.Policy) error {
	switch {
	case policy.ReadHost:
		return hint.Errorf("use a strict profile, and --read for what the command needs",
			"the native engine cannot enforce a restrictive or permissive profile: %s", noReadHost)
	case len(policy.Publish) > 0 || len(policy.HostPorts) > 0:
		return hint.Errorf(orWSL, "the native engine cannot enforce --publish or --host-port: %s", noPorts)
	case len(policy.Sockets) > 0:
		return hint.Errorf(orWSL, "the native engine cannot pass a --socket into an AppContainer")
	}
	return runtime.RefuseImages(policy)
}

func capabilities() []runtime.Capability {
	return []runtime.Capability{
		{Name: runtime.CapFiles}, {Name: runtime.CapNetwork}, {Name: runtime.CapTreeKill},
		{Name: runtime.CapMemory}, {Name: runtime.CapPIDs}, {Name: runtime.CapCPUs},
		{Name: "read-host", Missing: noReadHost},
		{Name: "shared-files-hidden", Missing: "what Windows or an installer opened to ALL APPLICATION PACKAGES stays open"},
		{Name: "private-desktop", Missing: "the command is on the caller's desktop, and sbx does not keep it from the clipboard"},
		{Name: runtime.CapDirect, Missing: runtime.NoDirect},
		{Name: runtime.CapPorts, Missing: noPorts},
		{Name: runtime.CapUnixSockets, Missing: "a socket that a host process makes in the workspace during a run inherits the sandbox's access"},
		{Name: runtime.CapSyscalls, Missing: "an AppContainer restricts objects, not system calls"},
		{Name: runtime.CapTerminal, Missing: "the command gets pipes, never the console"},
		{Name: runtime.CapImages, Missing: runtime.NoImages},
	}
}

// startHint is for a command that may not run in any AppContainer.
// service says that sbx runs in the session of services, where no user logs on.
func startHint(argv []string, code int, service bool) string {
	const dllInitFailed = 0xC0000142
	if code == 0 || len(argv) == 0 {
		return ""
	}
	program := strings.TrimSuffix(strings.ToLower(argv[0][strings.LastIndexAny(argv[0], `\/`)+1:]), ".exe")
	msys := program == "bash" || program == "sh"
	switch {
	case uint32(code) == dllInitFailed && service && !msys:
		return "a service's or an SSH login's desktop is closed to AppContainers, so a program that loads user32.dll cannot start: " +
			"run sbx in an interactive session, or " + orWSL
	case uint32(code) == dllInitFailed, msys:
		return "Git Bash and other MSYS2 or Cygwin programs cannot start in an AppContainer: use PowerShell or cmd, or " + orWSL
	case program == "git":
		return "git opens NUL and asks for its directory's full name, and Windows may deny an AppContainer both: " + orWSL
	}
	return ""
}
