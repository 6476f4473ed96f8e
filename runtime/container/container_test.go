package container

import (
	"context"
	"encoding/base64"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

func TestOnlyPublicIPv4IsDialledFromTheContainer(t *testing.T) {
	link := hostLink{hostAddrs: []netip.Addr{netip.MustParseAddr("198.51.100.1")}}
	for address, want := range map[string]bool{
		"198.51.100.9:443": true, "[::ffff:198.51.100.9]:443": true,
		"198.51.100.1:443": false, "127.0.0.1:3128": false, "10.213.0.6:443": false, "169.254.1.1:80": false,
		"[2001:db8::1]:443": false, "proxy.test:3128": false,
	} {
		if got := link.sameFromHere(address); got != want {
			t.Errorf("%s: %v, want %v", address, got, want)
		}
	}
}

func TestSubnetsAvoidTheHostsNetworks(t *testing.T) {
	office := netip.MustParsePrefix("10.1.2.3/8")
	if first := subnetPools([]netip.Prefix{office})[0]; first.Overlaps(office) {
		t.Errorf("the first pool %s is in the host's network", first)
	}
	// Another run's network is no reason to leave a pool.
	pool := subnetPools(nil)[0]
	for range 100 {
		subnet := randomSubnet(pool)
		if subnetPools([]netip.Prefix{subnet})[0] != pool || !pool.Contains(subnet.Addr()) || !subnet.Contains(offset(subnet.Addr(), 6)) {
			t.Fatalf("%s of %s", subnet, pool)
		}
	}
}

func TestLimitsThatADaemonWouldDropAreRefused(t *testing.T) {
	able := facts{Engine: Docker, Runtime: "runc", LimitsMemory: true, LimitsPIDs: true, LimitsCPUs: true}
	all := profiles.Policy{Memory: 1 << 30, PIDs: 10, CPUs: 1}
	if err := able.refuseLimits(all); err != nil {
		t.Error(err)
	}
	rootless := able
	rootless.Rootless, rootless.LimitsCPUs = true, false
	if err := rootless.refuseLimits(all); err == nil || !strings.Contains(err.Error(), "--cpus") || strings.Contains(err.Error(), "--memory") {
		t.Errorf("without the cpu controller: %v", err)
	}
	able.Runtime = "runsc"
	if err := able.refuseLimits(all); err == nil || !strings.Contains(err.Error(), "--pids") {
		t.Errorf("with gVisor as the default: %v", err)
	}
}

func TestDockerMapsTheCaller(t *testing.T) {
	if user := (facts{Engine: Docker, Rootless: true}).caller(); user != (runtime.User{}) {
		t.Errorf("rootless Docker maps the caller to 0, not %v", user)
	}
	for _, asCaller := range []bool{true, false} {
		if _, host := dockerConfig(facts{Remapped: true}, spec{asCaller: asCaller}); host.UsernsMode.IsHost() != asCaller {
			t.Errorf("as the caller: %v, user namespace: %q", asCaller, host.UsernsMode)
		}
	}
}

func TestMountsBelowReadOnlyOnesAreBoundAgain(t *testing.T) {
	if goruntime.GOOS == "windows" {
		t.Skip("containers are refused on Windows")
	}
	root := t.TempDir()
	in := func(name string) string {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(path, 0o755); err != nil {
			t.Fatal(err)
		}
		return path
	}
	planned := []runtime.Mount{
		{Mount: wire.Mount{Path: root, ReadOnly: true}, Source: root},
		{Mount: wire.Mount{Path: in("hidden"), ReadOnly: true}, Source: "/staged"},
		{Mount: wire.Mount{Path: in("work")}, Source: in("work")},
	}
	writable := []string{"/", root, in("disk"), in("hidden/disk"), in("work/disk"), in("data/overlay"), filepath.Join(root, "gone")}
	want := []mount{{"", in("data"), true}, {in("disk"), in("disk"), true}}
	if got := readOnlySubmounts(planned, writable, in("data")); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestHostWithoutAHostnameFileGetsAHint(t *testing.T) {
	const refusal = `error mounting "/userdata/hostname" to rootfs at "/etc/hostname": open /merged/etc/hostname: read-only file system`
	if next := hint.Of(explainStart(errors.New(refusal))); !strings.Contains(next, "touch /etc/hostname") {
		t.Errorf("hint: %q", next)
	}
	if next := hint.Of(explainStart(errors.New(strings.ReplaceAll(refusal, "hostname", "other")))); next != "" {
		t.Errorf("hint for another file: %q", next)
	}
}

func TestCredentialsGoOnlyToTheirRegistry(t *testing.T) {
	entry := func(key, user string) string {
		return `"` + key + `": {"auth": "` + base64.StdEncoding.EncodeToString([]byte(user+":secret")) + `"}`
	}
	file := filepath.Join(t.TempDir(), "auth.json")
	entries := []string{entry(dockerHub, "hub"), entry("https://a.test", "url"), entry("b.test", "all"), entry("b.test/team", "team")}
	if err := os.WriteFile(file, []byte(`{"auths": {`+strings.Join(entries, ",")+`}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for repository, want := range map[string]string{
		"docker.io/library/debian": "hub", "a.test/x": "url", "b.test/x": "all", "b.test/team/x": "team", "b.test/teams/x": "all",
		"a.test:5000/x": "", "a.test.c.test/x": "", "c.test/b.test": "",
	} {
		if login, err := (Host{}).credentials(context.Background(), []string{file + ".absent", file}, repository); err != nil || login.Username != want {
			t.Errorf("%s: %q, %v; want %q", repository, login.Username, err, want)
		}
	}
}

func TestProgressIsEscapedAndEndsInItsError(t *testing.T) {
	var out strings.Builder
	display := newDisplay(&out, "pulling")
	display.interval = 0
	err := follow(strings.NewReader(`{"stream": "\u001b[2Jstep\n"} {"id": "a", "status": "Downloading", "progressDetail": {"current": 1000, "total": 4000}}
		{"error": "no space left"}`), display.show)
	if want := "sbx: pulling\nsbx: \\x1b[2Jstep\nsbx: downloaded 1kB of 4kB\n"; out.String() != want || err == nil || err.Error() != "no space left" {
		t.Errorf("%q, %v", out.String(), err)
	}
}
