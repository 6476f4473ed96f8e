package runtime

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/sbx-run/sbx/internal/wire"
)

// Hostname is a Linux sandbox's name for itself.
const Hostname = "sbx"

// addIdentity gives the sandbox its own account and name service. The JVM and
// ssh take the home directory from passwd rather than from $HOME, and a name
// in the host's hosts file would bypass the DNS stub.
func (m *mounter) addIdentity() {
	p := m.plan
	p.Replaced = map[string]string{}
	user := User{os.Getuid(), os.Getgid()}
	if p.View.User != nil {
		user = *p.View.User
	}
	name := accountName(user.UID)
	home := strings.Map(func(r rune) rune {
		if r == ':' || r == '\n' {
			return '?'
		}
		return r
	}, p.Home)
	passwd := fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", name, user.UID, user.GID, home)
	group := fmt.Sprintf("%s:x:%d:\n", name, user.GID)
	if user.UID != 0 {
		passwd += "root:x:0:0::/root:/bin/sh\n"
		group += "root:x:0:\n"
	}
	m.replace("/etc/passwd", passwd+"nobody:x:65534:65534::/nonexistent:/bin/false\n")
	if p.View.Image || p.View.User != nil {
		m.replace("/etc/group", group+"nogroup:x:65534:\n")
	}
	m.replace("/etc/hosts", "127.0.0.1 localhost "+Hostname+"\n::1 localhost\n")
	m.replace("/etc/resolv.conf", "nameserver "+netip.MustParseAddrPort(wire.DNSAddress).Addr().String()+"\n")
	p.env.add(environment{"USER": name, "LOGNAME": name})
}

// accountName is the caller's name, if that is fit for a passwd file.
func accountName(uid int) string {
	name := os.Getenv("USER")
	switch {
	case uid == 0:
		return "root"
	case name == "" || name == "root" || strings.ContainsAny(name, ":\n"):
		return "sandbox"
	}
	return name
}

// replace shows content in place of a system file. The host's is often a link
// into /run, so the mount goes where the link leads.
func (m *mounter) replace(path, content string) {
	named := path
	if p := m.plan; !p.View.Image {
		target, links, err := followLinks(path)
		if _, missing := os.Lstat(target); err != nil || missing != nil && p.Paths.At(target).Access >= Read {
			return // nothing to mount on
		}
		path, p.Links = target, append(p.Links, links...)
	}
	m.mounts[path] = m.stage(path, false, []byte(content))
	m.plan.Replaced[named] = m.mounts[path].Source
}

// AddHost makes a name resolve in a staged plan's sandbox.
func (p *Plan) AddHost(name string, addr netip.Addr) error {
	hosts, err := os.OpenFile(p.Replaced["/etc/hosts"], os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return fmt.Errorf("add %s to the sandbox's /etc/hosts: %w", name, err)
	}
	_, err = fmt.Fprintln(hosts, addr, name)
	return errors.Join(err, hosts.Close())
}
