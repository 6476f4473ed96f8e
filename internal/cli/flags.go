package cli

import "github.com/urfave/cli/v2"

// The headings of --help.
const (
	groupGeneral    = "General"
	groupNetwork    = "Network"
	groupFiles      = "Files and environment"
	groupLimits     = "Limits"
	groupContainers = "Containers"
	groupCI         = "CI"
)

// The library compares every flag's names with every other's, and passes them
// through a regular expression each time. These have one plain name.
type (
	text   struct{ *cli.StringFlag }
	list   struct{ *cli.StringSliceFlag }
	toggle struct{ *cli.BoolFlag }
)

func (f text) Names() []string   { return []string{f.Name} }
func (f list) Names() []string   { return []string{f.Name} }
func (f toggle) Names() []string { return []string{f.Name} }

func textFlag(group, name, usage string) cli.Flag {
	return text{&cli.StringFlag{Name: name, Usage: usage, Category: group}}
}

func listFlag(group, name, usage string) cli.Flag {
	return list{&cli.StringSliceFlag{Name: name, Usage: usage, Category: group, KeepSpace: true}}
}

func switchFlag(group, name, usage string) cli.Flag {
	return toggle{&cli.BoolFlag{Name: name, Usage: usage, Category: group, DisableDefaultText: true}}
}

// gateFlags are all that the gate alone needs.
func gateFlags(more ...cli.Flag) []cli.Flag {
	return append(more,
		textFlag(groupGeneral, "profile", "start from a built-in profile, one of your own, or a TOML file: `NAME|FILE` (default: $SBX_PROFILE, or strict-proxied)"),
		listFlag(groupNetwork, "allow", "allow a `RULE`: example.com, *.example.com, host:22, 'GET https://host/path/*', @npm"),
		listFlag(groupNetwork, "deny", "deny a `RULE`, whatever allows it"),
		listFlag(groupNetwork, "secret", "pass a placeholder for a variable, which the gate swaps on the way to one destination: `NAME@RULE`"),
	)
}

// policyFlags describe a sandbox.
func policyFlags(more ...cli.Flag) []cli.Flag {
	return append(gateFlags(more...),
		textFlag(groupGeneral, "engine", "run on `ENGINE`: auto, native, docker or podman (default: $SBX_ENGINE, or auto)"),
		textFlag(groupGeneral, "workspace", "the `DIR` that the command may write (default: the current directory)"),
		switchFlag(groupGeneral, "debug", "print each step, with its time (default: $SBX_DEBUG)"),
		switchFlag(groupGeneral, "gemini-env", "take settings from Gemini CLI's variables"),
		listFlag(groupNetwork, "publish", "reach the sandbox's `PORT` from the host's loopback"),
		listFlag(groupNetwork, "host-port", "reach the host's loopback `PORT` as localhost:PORT"),
		listFlag(groupNetwork, "socket", "reach the host's Unix socket at `PATH`"),
		textFlag(groupNetwork, "proxy-command", "run your own proxy `CMD`, on port 8877, in place of the gate"),
		listFlag(groupFiles, "read", "make `PATH` readable, and not writable"),
		listFlag(groupFiles, "write", "make `PATH` writable; --write .git allows commits"),
		listFlag(groupFiles, "hide", "hide `PATH`"),
		textFlag(groupFiles, "home", "use `DIR` as the sandbox's home, so that caches last"),
		listFlag(groupFiles, "env", "pass a variable: `NAME[=VALUE]`"),
		textFlag(groupLimits, "timeout", "kill the command after `DURATION`, such as 90s or 10m"),
		textFlag(groupLimits, "memory", "limit memory to `SIZE`, such as 512m"),
		textFlag(groupLimits, "pids", "limit processes and threads to `N`"),
		textFlag(groupLimits, "cpus", "limit processor time to `N` cores"),
		textFlag(groupContainers, "image", "run in the image `NAME` (default: host, the host's own toolchains)"),
		textFlag(groupContainers, "setup", "first run a shell `LINE` as the container's root, with no workspace or secrets"),
		textFlag(groupContainers, "runtime", "use the OCI runtime `NAME`, such as runsc"),
		textFlag(groupCI, "expect-digest", "refuse unless the policy's digest is `HEX`"),
	)
}
