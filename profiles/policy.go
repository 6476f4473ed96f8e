// Package profiles defines what a sandboxed command may do: the Policy, its
// TOML form, the built-in profiles and network presets, a policy's digest, and
// whether one policy is wider than another. It does no I/O beyond reading
// profile files.
package profiles

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Policy declares what a command may do beyond the default boundary. The zero
// Policy is the profile strict-proxied. The order of a list never matters.
type Policy struct {
	// ReadHost makes the rest of the host readable, known credentials excepted.
	ReadHost bool
	// Allow and Deny hold network rules and @presets. Deny wins.
	Allow, Deny []string
	// Read, Write and Hide hold paths: absolute, below ~, or relative to the
	// workspace. The deepest wins, and for one path the strictest.
	Read, Write, Hide []string
	// Sockets holds the paths of host Unix sockets that the command may reach.
	Sockets []string
	// Env holds NAME, to pass the caller's value, or NAME=VALUE.
	Env []string
	// Secrets holds NAME@RULE or NAME@@preset. The command sees a placeholder,
	// which the gate swaps for the caller's value on the way to that destination.
	Secrets []string
	// Home is a directory that serves as the sandbox's home and outlasts the run.
	Home string

	// Limits on the whole process tree. Zero means none. Memory is in bytes.
	Timeout time.Duration
	Memory  int64
	PIDs    int
	CPUs    float64

	// Publish holds sandbox ports to reach from the host's loopback, and
	// HostPorts the reverse.
	Publish, HostPorts []uint16

	// Image, Setup and Runtime apply to container engines.
	Image, Setup, Runtime string
	// ProxyCommand starts the user's own proxy in place of the gate.
	ProxyCommand string

	// Files lists the profile files that the policy came from, by absolute path.
	// They are read-only to the command, and no part of the digest.
	Files []string
}

// Merge returns p with over on top: lists are joined, and a variable or a
// single value that over sets replaces p's. The result shares no memory with either.
func (p Policy) Merge(over Policy) Policy {
	return Policy{
		ReadHost:     p.ReadHost || over.ReadHost,
		Allow:        slices.Concat(p.Allow, over.Allow),
		Deny:         slices.Concat(p.Deny, over.Deny),
		Read:         slices.Concat(p.Read, over.Read),
		Write:        slices.Concat(p.Write, over.Write),
		Hide:         slices.Concat(p.Hide, over.Hide),
		Sockets:      slices.Concat(p.Sockets, over.Sockets),
		Env:          mergeEnv(p.Env, over.Env),
		Secrets:      slices.Concat(p.Secrets, over.Secrets),
		Home:         cmp.Or(over.Home, p.Home),
		Timeout:      cmp.Or(over.Timeout, p.Timeout),
		Memory:       cmp.Or(over.Memory, p.Memory),
		PIDs:         cmp.Or(over.PIDs, p.PIDs),
		CPUs:         cmp.Or(over.CPUs, p.CPUs),
		Publish:      slices.Concat(p.Publish, over.Publish),
		HostPorts:    slices.Concat(p.HostPorts, over.HostPorts),
		Image:        cmp.Or(over.Image, p.Image),
		Setup:        cmp.Or(over.Setup, p.Setup),
		Runtime:      cmp.Or(over.Runtime, p.Runtime),
		ProxyCommand: cmp.Or(over.ProxyCommand, p.ProxyCommand),
		Files:        slices.Concat(p.Files, over.Files),
	}
}

// Clone returns a copy that shares no memory with p.
func (p Policy) Clone() Policy { return Policy{}.Merge(p) }

func mergeEnv(base, over []string) []string {
	kept := slices.DeleteFunc(slices.Clone(base), func(entry string) bool { return hasVariable(over, variableName(entry)) })
	return slices.Concat(kept, over)
}

func variableName(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

func hasVariable(env []string, name string) bool {
	return slices.ContainsFunc(env, func(entry string) bool { return variableName(entry) == name })
}
