package bwrap

import (
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/runtime"
)

func TestArguments(t *testing.T) {
	args := strings.Join(arguments(&runtime.Plan{
		Env:       []string{"TOKEN=value"},
		RootLinks: []runtime.Link{{Path: "/bin", Target: "usr/bin"}},
		Mounts: []runtime.Mount{
			{Mount: wire.Mount{Path: "/my work"}, Source: "/my work"},
			{Mount: wire.Mount{Path: "/my work/.env", ReadOnly: true}, Source: "/state/1"},
		},
	}, "/opt/sbx", false), "|")
	for _, want := range []string{
		"--unshare-user|--unshare-pid|--unshare-net|--unshare-ipc|", "|--cap-drop|ALL|", "|--ro-bind|/opt/sbx|/.sbx|", "|--symlink|usr/bin|/bin|",
		"|--bind|/my work|/my work|--ro-bind|/state/1|/my work/.env|--remount-ro|/|",
	} {
		if !strings.Contains(args, want) || strings.Contains(args, "value") {
			t.Errorf("want %s, and no variable, in %s", want, args)
		}
	}
}

func TestDiagnose(t *testing.T) {
	const (
		loopback = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"
		uidMap   = "bwrap: setting up uid map: Permission denied"
		refused  = "bwrap: No permissions to create new namespace, likely because the kernel does not allow non-privileged user namespaces."
	)
	for _, c := range []struct {
		output  string
		machine machine
		want    string
	}{
		{loopback, machine{appArmorRestricts: true}, appArmorHint},
		{uidMap, machine{appArmorRestricts: true}, appArmorHint},
		{refused, machine{}, namespaceHint},
		{refused, machine{inContainer: true}, containerHint},
		{"bwrap: Can't mount proc on /newroot/proc: Operation not permitted", machine{}, containerHint},
	} {
		if err := diagnose(c.output+"\n", c.machine); hint.Of(err) != c.want || !strings.HasSuffix(err.Error(), c.output) {
			t.Errorf("%q on %+v: %v; hint: %s", c.output, c.machine, err, hint.Of(err))
		}
	}
}
