package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/sandbox"
)

// parse reads `sbx run ARGS` with only these variables of sbx's set, and runs nothing.
func parse(t *testing.T, env map[string]string, args ...string) (config sandbox.Config, command []string, err error) {
	t.Helper()
	for _, name := range []string{"SBX_ENGINE", "SBX_PROFILE", "SBX_DEBUG", "GEMINI_SANDBOX", "GEMINI_SANDBOX_IMAGE", "GEMINI_SANDBOX_PROXY_COMMAND", "SEATBELT_PROFILE"} {
		t.Setenv(name, env[name])
	}
	app := App()
	app.Command("run").Action = func(c *cli.Context) (err error) {
		command = c.Args().Slice()
		config, err = readConfig(c)
		return err
	}
	err = app.Run(append([]string{"sbx", "run"}, args...))
	return config, command, err
}

func diff(want, got any) string { return cmp.Diff(want, got, cmpopts.EquateEmpty()) }

func TestFlagsMakeThePolicy(t *testing.T) {
	config, command, err := parse(t, nil,
		"--allow", "a.test,@npm", "--allow", "GET https://b.test/x/*", "--allow", ",", "--deny", "c.test",
		"--read", "a,b", "--write", " spaced ", "--hide", "~/h", "--socket", "s", "--home", "cache",
		"--env", "A=1,2", "--env", "B", "--secret", "T@@npm", "--publish", "80,81", "--host-port", "5432",
		"--timeout", "90", "--memory", "512m", "--pids", "64", "--cpus", "1.5",
		"--image", "i", "--setup", "a && b", "--runtime", "runsc", "--proxy-command", "p",
		"help", "--allow", "*", "")
	want := profiles.Policy{
		Allow: []string{"a.test", "@npm", "GET https://b.test/x/*"}, Deny: []string{"c.test"},
		Read: []string{"a,b"}, Write: []string{" spaced "}, Hide: []string{"~/h"}, Sockets: []string{"s"}, Home: "cache",
		Env: []string{"A=1,2", "B"}, Secrets: []string{"T@@npm"}, Publish: []uint16{80, 81}, HostPorts: []uint16{5432},
		Timeout: 90 * time.Second, Memory: 512 << 20, PIDs: 64, CPUs: 1.5,
		Image: "i", Setup: "a && b", Runtime: "runsc", ProxyCommand: "p",
	}
	if d := diff(want, config.Policy) + diff([]string{"help", "--allow", "*", ""}, command); err != nil || d != "" {
		t.Errorf("%v\n%s", err, d)
	}
}

func TestPathsAreRelativeToWhereTheCommandStarts(t *testing.T) {
	workspace := t.TempDir()
	if err := os.Mkdir(filepath.Join(workspace, "sub"), 0o755); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]string{filepath.Join(workspace, "sub"): filepath.Join("sub", "file"), filepath.Dir(workspace): "file"} {
		t.Chdir(dir)
		config, _, err := parse(t, nil, "--workspace", workspace, "--read", "file", "--read", "~/file", "true")
		if d := diff([]string{want, "~/file"}, config.Policy.Read); err != nil || d != "" {
			t.Errorf("from %s: %v\n%s", dir, err, d)
		}
	}
}

func TestBadFlagsNameTheirCause(t *testing.T) {
	for flag, want := range map[string]string{
		"--publish=65536": `--publish "65536": not a number in range`, "--pids=many": `--pids "many"`, "--cpus=": `--cpus ""`,
		"--timeout=soon": `--timeout "soon"`, "--memory=lots": `--memory "lots"`, "--write=": "the path is empty",
		"--profile=": "--profile is empty", "--workspace=": "--workspace is empty", "--expect-digest=": "--expect-digest is empty",
		"--alow=a.test": "alow",
	} {
		if _, _, err := parse(t, nil, flag, "true"); err == nil || !strings.Contains(err.Error(), want) || hint.Of(err) == "" {
			t.Errorf("%s: got %v with the hint %q, want %q and a hint", flag, err, hint.Of(err), want)
		}
	}
}

func TestFlagsBeatGeminiBeatsVariables(t *testing.T) {
	env := map[string]string{
		"SBX_ENGINE": "podman", "SBX_PROFILE": "strict-open",
		"GEMINI_SANDBOX": "docker", "SEATBELT_PROFILE": "restrictive-closed", "GEMINI_SANDBOX_IMAGE": "theirs",
	}
	for _, tc := range []struct {
		flags, engine string
		policy        profiles.Policy
	}{
		{"", "podman", profiles.Policy{Allow: []string{"*:*"}}},
		{"--gemini-env", "docker", profiles.Policy{ReadHost: true, Image: "theirs"}},
		{"--gemini-env --engine auto --profile strict-proxied --image mine", "auto", profiles.Policy{Image: "mine"}},
	} {
		config, _, err := parse(t, env, strings.Fields(tc.flags+" true")...)
		if d := diff(tc.policy, config.Policy) + diff(tc.engine, config.Engine); err != nil || d != "" {
			t.Errorf("%q: %v\n%s", tc.flags, err, d)
		}
	}
}

func TestReadGemini(t *testing.T) {
	for _, tc := range []struct {
		env  string
		want geminiSettings
		err  string
	}{
		{env: "GEMINI_SANDBOX=false"},
		{env: "GEMINI_SANDBOX=Podman GEMINI_SANDBOX_PROXY_COMMAND=p", want: geminiSettings{engine: "podman", policy: profiles.Policy{ProxyCommand: "p"}}},
		{env: "GEMINI_SANDBOX=runsc GEMINI_SANDBOX_IMAGE=i", want: geminiSettings{engine: "docker", policy: profiles.Policy{Runtime: "runsc", Image: "i"}}},
		{env: "GEMINI_SANDBOX=sandbox-exec GEMINI_SANDBOX_IMAGE=i SEATBELT_PROFILE=permissive-closed", want: geminiSettings{engine: "native", profile: "permissive-proxied"}},
		{env: "GEMINI_SANDBOX=lxc", err: "GEMINI_SANDBOX=lxc"},
		{env: "SEATBELT_PROFILE=./workspace.toml", err: "not a profile's name"},
	} {
		got, err := readGemini(func(name string) string {
			_, rest, _ := strings.Cut(tc.env, name+"=")
			value, _, _ := strings.Cut(rest, " ")
			return value
		})
		if (err != nil) != (tc.err != "") || err != nil && !strings.Contains(err.Error(), tc.err) {
			t.Errorf("%s: error %v, want %q", tc.env, err, tc.err)
		} else if d := cmp.Diff(tc.want, got, cmp.AllowUnexported(got)); err == nil && d != "" {
			t.Errorf("%s:\n%s", tc.env, d)
		}
	}
}
