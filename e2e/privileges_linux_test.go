package e2e

import "testing"

func TestTheCommandHasNoPrivileges(t *testing.T) {
	EachUser(t, func(c *Case) {
		c.Host("unshare -U true").OK()
		c.Sh(checks + `grep -E '^(Cap(Prm|Eff|Bnd)|NoNewPrivs|Seccomp):' /proc/self/status | tr -d '\t'
			denied 'Operation not permitted' unshare -U true`).OK().
			Out("CapPrm:0000000000000000\nCapEff:0000000000000000\nCapBnd:0000000000000000\nNoNewPrivs:1\nSeccomp:2\n")
	})
}

func TestTheGuestIsOutOfReach(t *testing.T) {
	EachUser(t, func(c *Case) {
		c.Sh(checks + `cat /proc/$$/environ > /dev/null; readlink -v /proc/$$/fd/0 > /dev/null; ls /proc/$$/fd > /dev/null
			for try in 'cat /proc/1/environ' 'readlink -v /proc/1/fd/0' 'head -c 1 /proc/1/mem'; do denied 'Permission denied' "$try"; done
			# Landlock does not cover this one, so it shows that the guest is non-dumpable. Root owns such a process's files.
			[ "$(id -u)" = 0 ] || denied 'Permission denied' ls /proc/1/fd`).OK().Quiet()
	})
}
