package container

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/state"
)

// newNetwork picks a small subnet itself: Docker's own pool holds 31 networks.
func (d *daemon) newNetwork(ctx context.Context, owner *state.Run, name string, internal bool) (netip.Prefix, error) {
	const attempts = 24
	ctx, done := d.watch(ctx)
	defer done()
	n := networkSpec{name: name, labels: labelsOf(owner), internal: internal, mtu: ethernetMTU}
	if !internal {
		n.mtu = leastMTU()
	}
	pools := subnetPools(hostNetworks())
	err := d.create(ctx, owner, networkKind, name, func() (err error) {
		for attempt := range attempts {
			n.subnet = randomSubnet(pools[attempt*len(pools)/attempts])
			if err = d.createNetwork(ctx, n); err == nil || !isOverlap(err) {
				break
			}
		}
		return err
	})
	return n.subnet, explain(ctx, "create the network", err)
}

func isOverlap(err error) bool {
	return strings.Contains(err.Error(), "overlap") || strings.Contains(err.Error(), "already used")
}

const subnetBits = 29

// subnetPools lists private ranges, first those that the host has no network in.
func subnetPools(taken []netip.Prefix) []netip.Prefix {
	var free, shared []netip.Prefix
	for _, text := range []string{"10.213.0.0/16", "192.168.208.0/20", "172.31.240.0/20"} {
		pool := netip.MustParsePrefix(text)
		if slices.ContainsFunc(taken, func(p netip.Prefix) bool { return p.Bits() != subnetBits && p.Overlaps(pool) }) {
			shared = append(shared, pool)
		} else {
			free = append(free, pool)
		}
	}
	return append(free, shared...)
}

const ethernetMTU, leastIPv6MTU = 1500, 1280

// leastMTU is what fits through any of the host's links. Behind a smaller one,
// as on a VPN or some clouds, TLS stalls wherever ICMP is filtered.
func leastMTU() int {
	least := ethernetMTU
	links, _ := net.Interfaces()
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.MTU >= leastIPv6MTU {
			least = min(least, link.MTU)
		}
	}
	return least
}

func hostNetworks() (networks []netip.Prefix) {
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			networks = append(networks, prefix)
		}
	}
	return networks
}

func randomSubnet(pool netip.Prefix) netip.Prefix {
	return netip.PrefixFrom(offset(pool.Addr(), rand.Uint32N(1<<(32-pool.Bits()))), subnetBits).Masked()
}

func offset(addr netip.Addr, by uint32) netip.Addr {
	bytes := addr.As16()
	binary.BigEndian.PutUint32(bytes[12:], binary.BigEndian.Uint32(bytes[12:])+by)
	return netip.AddrFrom16(bytes).Unmap()
}
