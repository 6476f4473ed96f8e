package container

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// hostHearsBridges reports whether the host takes packets from a bridge on which
// it has no address. Any reverse-path filter drops them.
func hostHearsBridges() bool {
	return !slices.ContainsFunc([]string{"all", "default"}, func(scope string) bool {
		value, _ := os.ReadFile("/proc/sys/net/ipv4/conf/" + scope + "/rp_filter")
		return len(value) > 0 && value[0] != '0'
	})
}

// hostFiltersBridges reports whether the host's firewall judges what crosses a bridge.
func hostFiltersBridges() bool {
	value, _ := os.ReadFile("/proc/sys/net/bridge/bridge-nf-call-iptables")
	return string(value) == "1\n"
}

// dropDatagrams makes this network namespace drop all but TCP on its way to a
// network. A connection needs an answer, which the host cannot give, and would
// hang instead of failing if it were dropped. In nft's words:
//
//	table ip sbx { chain out { type filter hook output priority 0; policy drop; oif lo accept; meta l4proto tcp accept; } }
func dropDatagrams() error {
	const (
		drop, accept  = 0, 1
		loopbackIndex = 1
	)
	table, chain := text(unix.NFTA_TABLE_NAME, "sbx"), "out"
	acceptIf := func(key uint32, value []byte) []byte {
		load := expression("meta", number(unix.NFTA_META_DREG, unix.NFT_REG_1), number(unix.NFTA_META_KEY, key))
		compare := expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, unix.NFT_CMP_EQ),
			nested(unix.NFTA_CMP_DATA, attribute(unix.NFTA_DATA_VALUE, value)))
		verdict := expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, unix.NFT_REG_VERDICT),
			nested(unix.NFTA_IMMEDIATE_DATA, nested(unix.NFTA_DATA_VERDICT, number(unix.NFTA_VERDICT_CODE, accept))))
		return change(unix.NFT_MSG_NEWRULE, table, text(unix.NFTA_RULE_CHAIN, chain), nested(unix.NFTA_RULE_EXPRESSIONS, load, compare, verdict))
	}
	return commit(
		change(unix.NFT_MSG_NEWTABLE, table),
		change(unix.NFT_MSG_NEWCHAIN, table, text(unix.NFTA_CHAIN_NAME, chain), text(unix.NFTA_CHAIN_TYPE, "filter"), number(unix.NFTA_CHAIN_POLICY, drop),
			nested(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_LOCAL_OUT), number(unix.NFTA_HOOK_PRIORITY, 0))),
		acceptIf(unix.NFT_META_OIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex)),
		acceptIf(unix.NFT_META_L4PROTO, []byte{unix.IPPROTO_TCP}),
	)
}

// commit applies nftables changes, all or none.
func commit(changes ...[]byte) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
	if err != nil {
		return fmt.Errorf("nftables: %w", err)
	}
	defer unix.Close(fd)
	batch := slices.Concat(message(unix.NFNL_MSG_BATCH_BEGIN, 0), slices.Concat(changes...), message(unix.NFNL_MSG_BATCH_END, 0))
	err = unix.Sendto(fd, batch, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
	// The kernel has queued an answer to each by now.
	answer := make([]byte, os.Getpagesize())
	for i := 0; i < len(changes) && err == nil; i++ {
		if _, _, err = unix.Recvfrom(fd, answer, unix.MSG_DONTWAIT); err == nil {
			if code := int32(binary.NativeEndian.Uint32(answer[unix.NLMSG_HDRLEN:])); code != 0 {
				err = syscall.Errno(-code)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("nftables: %w", err)
	}
	return nil
}

func change(kind uint16, attributes ...[]byte) []byte {
	return message(unix.NFNL_SUBSYS_NFTABLES<<8|kind, unix.NLM_F_CREATE|unix.NLM_F_ACK, attributes...)
}

func message(kind, flags uint16, attributes ...[]byte) []byte {
	body := slices.Concat([]byte{unix.NFPROTO_IPV4, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}, slices.Concat(attributes...))
	header, _ := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{Len: uint32(unix.NLMSG_HDRLEN + len(body)), Type: kind, Flags: unix.NLM_F_REQUEST | flags})
	return append(header, body...)
}

func attribute(kind uint16, value []byte) []byte {
	header, _ := binary.Append(nil, binary.NativeEndian, unix.NlAttr{Len: uint16(unix.NLA_HDRLEN + len(value)), Type: kind})
	return slices.Concat(header, value, make([]byte, -len(value)&3))
}

func text(kind uint16, value string) []byte { return attribute(kind, []byte(value+"\x00")) }

func number(kind uint16, value uint32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, value))
}

func nested(kind uint16, attributes ...[]byte) []byte {
	return attribute(unix.NLA_F_NESTED|kind, slices.Concat(attributes...))
}

func expression(name string, attributes ...[]byte) []byte {
	return nested(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, name), nested(unix.NFTA_EXPR_DATA, attributes...))
}
