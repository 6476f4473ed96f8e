package bwrap

import (
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
)

const (
	orContainers = "; or use --engine docker or podman"

	installHint  = "install bubblewrap (apt install bubblewrap, dnf install bubblewrap)" + orContainers
	appArmorHint = "AppArmor keeps bubblewrap from using user namespaces, as on Ubuntu 24.04: install sbx's .deb, " +
		"or load its profile sbx-run-bwrap as docs/install.md shows" + orContainers
	containerHint = "inside a container, start that container with --security-opt seccomp=unconfined " +
		"--security-opt apparmor=unconfined --security-opt systempaths=unconfined (Podman: unmask=ALL); it needs no capability"
	namespaceHint = "allow user namespaces: sysctl user.max_user_namespaces=15000 " +
		"(on older Debian, kernel.unprivileged_userns_clone=1)" + orContainers
)

// machine is what diagnose needs to know of the host.
type machine struct{ appArmorRestricts, inContainer bool }

// diagnose turns what bubblewrap printed into an error with the narrowest fix.
func diagnose(output string, m machine) error {
	says := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(output, phrase) {
				return true
			}
		}
		return false
	}
	// AppArmor lets the namespace be made, then denies its capabilities.
	stripped := says("RTM_NEWADDR", "RTM_NEWLINK", "uid map")
	refused := says("namespace", "make / slave", "pivot_root")
	next := "see each step with --debug" + orContainers
	switch {
	case says("mount proc"), m.inContainer && (refused || stripped && !m.appArmorRestricts):
		next = containerHint
	case stripped, refused && m.appArmorRestricts:
		next = appArmorHint
	case refused:
		next = namespaceHint
	}
	return hint.Errorf(next, "bubblewrap cannot start: %s", strings.TrimSpace(output))
}
