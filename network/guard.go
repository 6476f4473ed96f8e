package network

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
)

// A refusal is a denial that comes up on the way to the origin.
type refusal struct{ decision }

func (r *refusal) Error() string { return r.Reason }

// guard decides whether d may lead to addr. An exact rule is one that spells d's host out.
func (p *policy) guard(d destination, addr netip.Addr, exact bool) *refusal {
	addr = addr.Unmap().WithZone("")
	reached := append(embeddedIPv4(addr), addr)
	for _, a := range reached {
		if rule := p.deny.findAddress(a, d.port); rule != nil {
			return &refusal{deniedBy(rule)}
		}
	}
	if exact && d.addr.IsValid() || p.allow.findAddress(addr, d.port) != nil {
		return nil
	}
	var private bool
	for _, a := range reached {
		class := classify(a)
		if (class == publicAddress || class == privateAddress) && p.isHostAddress(a) {
			class = hostAddress
		}
		if class != publicAddress && class != privateAddress {
			return refuseAddress(d, addr, class, destination{host: addr.String(), port: d.port})
		}
		private = private || class == privateAddress
	}
	if private && !exact {
		return refuseAddress(d, addr, privateAddress, d)
	}
	return nil
}

func refuseAddress(d destination, addr netip.Addr, class addressClass, toAllow destination) *refusal {
	reason := fmt.Sprintf("it resolves to %s, %s", addr, class)
	if d.addr.IsValid() {
		reason = "it is " + string(class)
	}
	return &refusal{denied(reason, toAllow.rule())}
}

func (p *policy) isHostAddress(addr netip.Addr) bool {
	same := func(a netip.Addr) bool { return a.Unmap().WithZone("") == addr }
	return slices.ContainsFunc(p.forbidden, same) || p.hostAddrs != nil && slices.ContainsFunc(p.hostAddrs(), same)
}

// An addressClass says what an address is, in the words of a denial.
type addressClass string

const (
	publicAddress    addressClass = "a public address"
	privateAddress   addressClass = "a private address, which no wildcard reaches"
	loopbackAddress  addressClass = "a loopback address"
	linkLocalAddress addressClass = "a link-local address"
	metadataAddress  addressClass = "a cloud metadata address"
	multicastAddress addressClass = "a multicast address"
	reservedAddress  addressClass = "a reserved address"
	hostAddress      addressClass = "an address of the host itself"
)

type addressRange struct {
	netip.Prefix
	class addressClass
}

// specialRanges is in order: the first range that holds an address gives its class.
var specialRanges = sync.OnceValue(func() (ranges []addressRange) {
	add := func(class addressClass, prefixes ...string) {
		for _, p := range prefixes {
			ranges = append(ranges, addressRange{netip.MustParsePrefix(p), class})
		}
	}
	add(metadataAddress,
		"169.254.169.254/32",
		"100.100.100.200/32",     // Alibaba
		"168.63.129.16/32",       // Azure's wire server
		"192.0.0.192/32",         // Oracle
		"fd00:c1::a9fe:a9fe/128", // Oracle
		"fd00:ec2::/32",          // Amazon
		"fd20:ce::254/128",       // Google
		"fd00:42::42/128",        // Scaleway
		"fd00:a9fe:a9fe::1/128",  // Akamai
	)
	add(loopbackAddress, "127.0.0.0/8", "::1/128")
	add(linkLocalAddress, "169.254.0.0/16", "fe80::/10")
	add(multicastAddress, "224.0.0.0/4", "ff00::/8")
	// 64:ff9b:1::/48 holds IPv4 addresses at a place that only its network knows.
	add(reservedAddress, "0.0.0.0/8", "192.0.0.0/24", "255.255.255.255/32", "::/96", "64:ff9b:1::/48", "100::/64")
	add(privateAddress, "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15", "240.0.0.0/4",
		"fc00::/7", "fec0::/10")
	return ranges
})

func classify(addr netip.Addr) addressClass {
	for _, r := range specialRanges() {
		if r.Contains(addr) {
			return r.class
		}
	}
	return publicAddress
}

// embeddedIPv4 returns the IPv4 addresses to which a translator or a tunnel
// would carry packets for addr.
func embeddedIPv4(addr netip.Addr) (embedded []netip.Addr) {
	if !addr.Is6() {
		return nil
	}
	b := addr.As16()
	at := func(i int) netip.Addr { return netip.AddrFrom4([4]byte(b[i:])) }
	switch {
	case [12]byte(b[:]) == [12]byte{1: 0x64, 2: 0xff, 3: 0x9b}, [12]byte(b[:]) == [12]byte{8: 0xff, 9: 0xff}: // NAT64, SIIT
		embedded = append(embedded, at(12))
	case b[0] == 0x20 && b[1] == 0x02: // 6to4
		embedded = append(embedded, at(2))
	case [4]byte(b[:]) == [4]byte{0x20, 0x01}: // Teredo: the server, and the client inverted
		embedded = append(embedded, at(4), netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]}))
	}
	if b[8]&^2 == 0 && [3]byte(b[9:]) == [3]byte{0, 0x5e, 0xfe} { // ISATAP
		embedded = append(embedded, at(12))
	}
	return embedded
}

// HostAddrs returns the addresses of this machine's network interfaces.
func HostAddrs() ([]netip.Addr, error) {
	networks, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list the host's addresses: %w", err)
	}
	var addrs []netip.Addr
	for _, network := range networks {
		if n, ok := network.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(n.IP)
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs, nil
}
