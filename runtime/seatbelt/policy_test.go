package seatbelt

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

func TestWhatIsMissingIsRefused(t *testing.T) {
	asks := map[string]profiles.Policy{
		runtime.CapMemory: {Memory: 1 << 30}, runtime.CapPIDs: {PIDs: 9}, runtime.CapCPUs: {CPUs: 1}, runtime.CapImages: {Image: "x"},
		runtime.CapPorts: {HostPorts: []uint16{1}, Publish: []uint16{2}}, runtime.CapNetwork: {Allow: []string{"ok.test"}}, runtime.CapFiles: {ReadHost: true},
	}
	for _, c := range capabilities(profiles.Policy{}) {
		policy, asked := asks[c.Name]
		if err := refuse(policy); asked && (err != nil) != (c.Missing != "") {
			t.Errorf("%s: missing is %q, but asking for it gives %v", c.Name, c.Missing, err)
		}
	}
}

func TestHints(t *testing.T) {
	for want, got := range map[string]string{
		"--disable-sandbox": nestingHint([]string{"/usr/bin/swift", "build"}, 1),
		"--no-sandbox":      nestingHint([]string{"/Applications/Google Chrome"}, 133),
		"own sandbox":       nestingHint([]string{"make"}, 71),
		"cannot nest":       hint.Of(diagnose("sandbox-exec: sandbox_apply: Operation not permitted")),
		"--hide":            hint.Of(diagnose("sandbox-exec: data object length 70000 exceeds maximum (65535)")),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
	if got := nestingHint([]string{"swift"}, 0) + nestingHint([]string{"make"}, 2) + nestingHint([]string{"swift", "--disable-sandbox"}, 1); got != "" {
		t.Errorf("a needless hint: %s", got)
	}
}

func TestSystemDirectoriesHoldNobodysFiles(t *testing.T) {
	v := view("25A1")
	for _, dir := range v.System {
		for _, files := range append(v.Private, "/Users", "/Volumes", "/var/folders", "/Library/Keychains") {
			if strings.HasPrefix(files+"/", dir+"/") {
				t.Errorf("%s shows %s", dir, files)
			}
		}
	}
	if v.SelfTest == "" {
		t.Error("the self-test is not asked for")
	}
}
