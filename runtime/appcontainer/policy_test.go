package appcontainer

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

func TestWhatIsMissingIsRefused(t *testing.T) {
	asks := map[string]profiles.Policy{
		runtime.CapMemory: {Memory: 1 << 30}, runtime.CapPIDs: {PIDs: 9}, runtime.CapCPUs: {CPUs: 1}, runtime.CapImages: {Setup: "x"},
		runtime.CapPorts: {HostPorts: []uint16{1}}, runtime.CapUnixSockets: {Sockets: []string{"s"}}, "read-host": {ReadHost: true},
	}
	for _, c := range capabilities() {
		policy, asked := asks[c.Name]
		if err := refuse(policy); asked && (err != nil) != (c.Missing != "") {
			t.Errorf("%s: missing is %q, but asking for it gives %v", c.Name, c.Missing, err)
		}
	}
}

func TestGitBashGetsAHint(t *testing.T) {
	for _, got := range []string{startHint([]string{`C:\Git\bin\BASH.exe`}, 0xC0000142, true), startHint([]string{"sh"}, 1, false), startHint([]string{"make"}, 0xC0000142, false)} {
		if !strings.Contains(got, "Git Bash") {
			t.Errorf("got %q", got)
		}
	}
	if got := startHint([]string{"bash"}, 0, false) + startHint([]string{"pwsh"}, 1, true); got != "" {
		t.Errorf("a needless hint: %s", got)
	}
}

func TestAClosedDesktopGetsAHint(t *testing.T) {
	if got := startHint([]string{"pwsh"}, 0xC0000142, true); !strings.Contains(got, "interactive session") {
		t.Errorf("got %q", got)
	}
}
