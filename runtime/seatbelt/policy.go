package seatbelt

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

const orContainers = "use --engine docker or podman"

func refuse(policy profiles.Policy) error {
	if policy.Memory > 0 || policy.PIDs > 0 || policy.CPUs > 0 {
		return hint.Errorf(orContainers, "the native engine cannot enforce --memory, --pids or --cpus: %s", noLimits)
	}
	return runtime.RefuseImages(policy)
}

func view(version string) runtime.View {
	return runtime.View{
		// Not all of /System: its Volumes lead to everyone's files.
		System: append([]string{
			"/bin", "/sbin", "/usr", "/etc", "/var/select", "/var/db/timezone", "/var/db/dyld",
			"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/System/iOSSupport",
			"/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java",
			"/Library/Preferences/com.apple.dt.Xcode.plist", "/Applications/Xcode.app",
		}, selectedXcode("/var/select/developer_dir", "/var/db/xcode_select_link")...),
		Private: []string{
			"/dev", "/private/tmp", "/private/var/tmp", "/private/var/folders", "/private/var/run", "/System/Volumes/Data",
		},
		SelfTest:  version,
		Survivors: true,
	}
}

// selectedXcode returns what Apple's git and clang need: the links that
// xcode-select makes, which differ by release, and the whole application that
// each leads into.
func selectedXcode(links ...string) []string {
	paths := slices.Clone(links)
	for _, link := range links {
		developer, _ := os.Readlink(link)
		if app, ok := strings.CutSuffix(filepath.Clean(developer), "/Contents/Developer"); ok {
			paths = append(paths, app)
		}
	}
	return paths
}

// needsTrustd reports whether the command can have a certificate to check. Go,
// pip and Apple's own libraries ask that service.
func needsTrustd(policy profiles.Policy) bool {
	return len(policy.Allow) > 0 || policy.ProxyCommand != ""
}

const noLimits = "macOS has no limits for a tree of processes"

func capabilities(policy profiles.Policy) []runtime.Capability {
	fetches := runtime.Capability{Name: "certificate-fetches-blocked"}
	if needsTrustd(policy) {
		fetches.Missing = "with network rules the command may ask trustd to check a certificate, and trustd fetches the URLs in it without the gate"
	}
	return []runtime.Capability{
		{Name: runtime.CapFiles}, {Name: runtime.CapNetwork}, {Name: runtime.CapPorts}, {Name: runtime.CapTerminal}, fetches,
		{Name: runtime.CapDirect, Missing: runtime.NoDirect},
		{Name: "private-loopback", Missing: "loopback is the host's: the command can listen only on a --publish port, and there on any address"},
		{Name: runtime.CapUnixSockets, Missing: "a socket that a host process makes in the workspace during a run can be reached"},
		{Name: runtime.CapTreeKill, Missing: "a descendant that calls setsid or setpgid outlives the run, still confined"},
		{Name: runtime.CapSyscalls, Missing: "Seatbelt filters operations, not system calls"},
		{Name: runtime.CapMemory, Missing: noLimits},
		{Name: runtime.CapPIDs, Missing: noLimits},
		{Name: runtime.CapCPUs, Missing: noLimits},
		{Name: runtime.CapImages, Missing: runtime.NoImages},
	}
}

// diagnose turns what sandbox-exec printed into an error with the narrowest fix.
func diagnose(output string) error {
	next := "see each step with --debug; or " + orContainers
	switch {
	case strings.Contains(output, "sandbox_apply"):
		next = "sbx is itself in a sandbox, and macOS cannot nest them: run it outside, or " + orContainers
	case strings.Contains(output, "exceeds maximum"), strings.Contains(output, "too large"):
		next = fewerPathsHint
	}
	return hint.Errorf(next, "sandbox-exec cannot start: %s", strings.TrimSpace(output))
}

// nestingHint is for a command that may have failed to make a sandbox of its own.
func nestingHint(argv []string, code int) string {
	const cannotApply = 71 // sandbox-exec's status
	if code == 0 || len(argv) == 0 {
		return ""
	}
	const nests = "macOS cannot nest sandboxes: if it printed \"sandbox_apply: Operation not permitted\", "
	switch program := strings.ToLower(filepath.Base(argv[0])); {
	case program == "swift" && !slices.Contains(argv, "--disable-sandbox"):
		return nests + "add --disable-sandbox"
	case program == "xcodebuild":
		return nests + "add -IDEPackageSupportDisableManifestSandbox=YES"
	case strings.Contains(program, "chrom") && !slices.Contains(argv, "--no-sandbox"):
		return nests + "add --no-sandbox"
	case code == cannotApply:
		return nests + "turn off the tool's own sandbox"
	}
	return ""
}
