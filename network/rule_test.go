package network

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx-run/sbx/internal/hint"
)

var spellings = map[string]string{
	"ok.test":                  "ok.test",
	" OK.Test. ":               "ok.test",
	"ok.test:443":              "ok.test:443",
	"Bücher.test":              "xn--bcher-kva.test",
	"ｏｋ。test。":                 "ok.test",
	"_srv.my_host.test":        "_srv.my_host.test",
	"*.OK.test:*":              "*.ok.test:*",
	".ok.test:22":              ".ok.test:22",
	"*":                        "*",
	"*:*":                      "*:*",
	"10.1.0.0/16:5432":         "10.1.0.0/16:5432",
	"10.1.2.3/32":              "10.1.2.3",
	"[2001:DB8:0::1]:443":      "[2001:db8::1]:443",
	"2001:db8::/32":            "[2001:db8::/32]",
	"[2001:db8::/32]:22":       "[2001:db8::/32]:22",
	"[::ffff:198.51.100.7]":    "198.51.100.7",
	"get  HTTPS://OK.test/*":   "GET https://ok.test/*",
	"GET http://ok.test:80/":   "GET http://ok.test/",
	"* https://[::1]:8/%61,":   "* https://[::1]:8/a%2C",
	"GET https://a.test/@%2f*": "GET https://a.test/@%2F*",
	"GET https://*.test/?a=b":  "GET https://*.test/?a=b",
}

var badRules = map[string]string{
	"":                          "one host",
	"a.test b.test":             "one host",
	"a..test":                   "1 to 63",
	"a.test..":                  "1 to 63",
	"a*.test":                   "cannot contain '*'",
	"*.*.test":                  "cannot contain '*'",
	"@npm":                      "cannot contain '@'",
	"a\x00.test":                "cannot contain",
	"a\xff.test":                "international",
	"-a.test":                   "hyphen",
	".":                         "host is missing",
	"a.test:":                   "port",
	"a.test:0":                  "port",
	"a.test:080":                "port",
	"a.test:+80":                "port",
	"a.test:65536":              "port",
	"0x7f.1":                    "spelling",
	"0X7F000001":                "spelling",
	"2130706433":                "spelling",
	"127.1":                     "spelling",
	"0177.0.0.1":                "spelling",
	"127.0.0.1.":                "spelling",
	"１２７.0.0.1":                 "spelling",
	"*.0.0.1":                   "spelling",
	"[fe80::1%eth0]":            "spelling",
	"::ffff:10.0.0.0/104":       "spelling",
	"2001:db8::1":               "brackets",
	"[a.test]":                  "brackets",
	"10.1.2.3/16":               "bits set",
	"a.test/path":               "needs a method",
	"https://a.test":            "needs a method",
	"GTE https://a.test/":       "unknown method",
	"GET ftp://a.test/":         "https://",
	"GET https://a.test":        "no path",
	"GET https://u@a.test/":     "cannot contain '@'",
	"GET https://a.test/a/../b": "dot segment",
	"GET https://a.test/a//b":   "//",
	"GET https://a.test/%2a":    "encoded",
	"GET https://a.test/?a=*":   "name=value",
	"localhost":                 "loopback",
	"*.LocalHost.:80":           "loopback",
}

func TestRuleSpelling(t *testing.T) {
	for text, want := range spellings {
		r, err := ParseRule(text)
		equal(t, fmt.Sprintf("%q (%v)", text, err), r.String(), want)
	}
}

func TestBadRules(t *testing.T) {
	for text, want := range badRules {
		_, err := ParseRule(text)
		contains(t, text, fmt.Sprint(err), "bad network rule", want)
		equal(t, text+" has a hint", hint.Of(err) != "", true)
	}
	_, err := ParseRule("localhost:5432")
	contains(t, "hint", hint.Of(err), "--host-port")
}

func TestSplitRules(t *testing.T) {
	equal(t, "empty lists", len(SplitRules(""))+len(SplitRules(" , ,")), 0)
	equal(t, "list", strings.Join(SplitRules("a.test, GET https://b.test/*,"), "|"), "a.test|GET https://b.test/*")
}

func TestConfigSurvivesJSON(t *testing.T) {
	c := Config{
		Allow:     []Rule{rules("GET https://ok.test/*")[0].From("@npm")},
		Deny:      rules("a.test, a.test:443"),
		Secrets:   []Secret{{"TOKEN", "fake", "hunter2", rules("ok.test")}},
		Upstream:  Upstream{HTTPS: "http://me:hunter2@proxy.test:3128"},
		Authority: must(NewAuthority()),
	}
	var back Config
	equal(t, "decoding", json.Unmarshal(must(json.Marshal(c)), &back), nil)
	equal(t, "rules", slices.Equal(back.Allow, c.Allow) && slices.Equal(back.Deny, c.Deny), true)
	equal(t, "secret and upstream", back.Secrets[0].Value+back.Upstream.HTTPS, "hunter2"+c.Upstream.HTTPS)
	must(back.Authority.issue(destination{host: "ok.test"}))
	equal(t, "printing shows a credential", strings.Contains(fmt.Sprintf("%+v", c), "hunter2"), false)
}

func TestBaseURL(t *testing.T) {
	for text, want := range map[string]string{
		"ok.test": "https://ok.test/", ".ok.test:8443": "https://ok.test:8443/", "GET https://ok.test/npm/a*/b": "https://ok.test/npm/",
		"[2001:db8::1]": "https://[2001:db8::1]/", "*.ok.test": "", "GET http://ok.test/*": "", "10.0.0.0/8": "",
	} {
		equal(t, text, rules(text)[0].BaseURL(), want)
	}
}

func TestCheck(t *testing.T) {
	for _, test := range []struct{ allow, deny, target, want string }{
		{"", "", "ok.test", "no rule allows it; ok.test"},
		{"ok.test", "", "OK.test.:443", "by ok.test"},
		{"ok.test", "", "a.ok.test", "no rule allows it; a.ok.test"},
		{"ok.test", "", "http://ok.test/", "no rule allows it; ok.test:80"},
		{"bücher.test", "", "https://BÜCHER.test/", "by xn--bcher-kva.test"},
		{"*.ok.test", "", "a.b.ok.test", "by *.ok.test"},
		{"*.ok.test", "", "ok.test", "no rule allows it"},
		{"*.ok.test", "", "notok.test", "no rule allows it"},
		{"*.ok.test", "", "ok.test.bad.test", "no rule allows it"},
		{".ok.test", "", "ok.test", "by .ok.test"},
		{"*, *.test, ok.test:*", "", "ok.test", "by ok.test:*"},
		{"*", "", "ok.test:22", "no rule allows it; ok.test:22"},
		{"*:*", "", "a.localhost:80", "--host-port"},
		{"*:*", "", "198.51.100.7:1", "by *:*"},
		{"*:*", "", "10.0.0.1", "a private address, which no wildcard reaches; 10.0.0.1"},
		{"*:*", "", "[::1]:80", "loopback address; [::1]:80"},
		{"10.1.0.0/16:5432", "", "10.1.2.3:5432", "by 10.1.0.0/16:5432"},
		{"10.1.0.0/16:5432", "", "10.2.2.3:5432", "no rule allows it"},
		{"ok.test:*", "ok.test", "ok.test:22", "deny rule ok.test matches"},
		{"ok.test:*", "ok.test:443", "ok.test:22", "by ok.test:*"},
		{"ok.test", "*", "ok.test", "deny rule * matches"},
		{"10.0.0.1", "10.0.0.0/8", "10.0.0.1", "deny rule 10.0.0.0/8 matches"},

		{"GET https://ok.test/pkg/*", "", "HEAD https://ok.test/pkg/a/b?c=d", "by GET"},
		{"GET https://ok.test/pkg/*", "", "https://ok.test/pkg/@scope%2fname", "by GET"},
		{"GET https://ok.test/pkg/*", "", "https://ok.test/pkg/./a;v=1//b%2525", "by GET"},
		{"GET https://ok.test/pkg/*", "", "PUT https://ok.test/pkg/a?b", "no rule allows PUT /pkg/a; PUT https://ok.test/pkg/a"},
		{"GET https://ok.test/pkg/*", "", "https://ok.test/pkgs", "no rule allows GET /pkgs"},
		{"GET https://ok.test/pkg/*", "", "https://ok.test/PKG/a", "no rule allows GET"},
		{"GET https://ok.test/pkg/*", "", "https://ok.test/pkg%2fa", "no rule allows GET"},
		{"GET https://ok.test/pkg/*", "", "http://ok.test:443/pkg/a", "no rule allows GET"},
		{"GET https://ok.test/", "", "https://ok.test", "by GET"},
		{"GET https://ok.test/a?b=c", "", "https://ok.test/a?b=c", "by GET"},
		{"GET https://ok.test/a?b=c", "", "https://ok.test/a?b=c&b=d", "no rule allows GET"},
		{"POST https://ok.test/*/up", "", "POST https://ok.test/a/b/up", "by POST"},
		{"POST https://ok.test/*/up", "", "POST https://ok.test/a/down;/up", "no rule allows POST"},
		{"POST https://ok.test/*/up", "", "POST https://ok.test/a/down%3f/up", "no rule allows POST"},
		{"GET https://ok.test/*", "", "https://ok.test/r/info/refs?service=git-upload-pack", "by GET"},
		{"GET https://ok.test/*", "", "https://ok.test/r/info/refs?a&service=git%2Dreceive-pack", "git push; POST https://ok.test/r/git-receive-pack"},
		{"GET https://ok.test/*, POST https://ok.test/r/*", "", "https://ok.test/r/info/refs?service=git-receive-pack", "by GET"},
		{"GET https://10.0.0.1/*, *", "", "https://10.0.0.1/", "by GET"},
		{"GET https://10.0.0.1/*, *", "", "PUT https://10.0.0.1/", "private address"},
		{"ok.test", "* https://ok.test/admin/*", "https://ok.test/other", "by ok.test"},
		{"ok.test", "* https://ok.test/admin/*", "https://ok.test//Admin;x/y", "deny rule"},
		{"ok.test", "* https://ok.test/admin/*", "https://ok.test/%2561dmin", "deny rule"},
		{"ok.test", "* https://ok.test/admin/*", "https://ok.test/./admin/a", "deny rule"},
		{"ok.test", "* https://ok.test/admin", "https://ok.test/admin/", "deny rule"},
		{"ok.test", "* https://ok.test/admin/*", "https://ok.test/a/../admin/", "dot segment"},
		{"ok.test", "GET https://ok.test/*?a=b", "https://ok.test/?c&A=%62", "deny rule"},
		{"ok.test", "", "https://ok.test/a/../b", "by ok.test"},
	} {
		v := must(Config{Allow: rules(test.allow), Deny: rules(test.deny)}.Check(test.target))
		got := v.Reason + "; " + v.AllowWith
		if v.Allowed {
			got = "by " + v.Rule.String()
		}
		contains(t, fmt.Sprint(test), got, test.want)
		equal(t, fmt.Sprint(test, " is explicit"), v.Explicit, strings.Contains(got, "deny rule"))
		if v.AllowWith != "" {
			wider := Config{Allow: rules(test.allow + "," + v.AllowWith), Deny: rules(test.deny)}
			equal(t, fmt.Sprint(test, " with its hint"), must(wider.Check(test.target)).Allowed, true)
		}
	}
	for _, target := range []string{"", "a b", "ftp://ok.test", "https://0x7f.1/", "https://ok.test/%"} {
		_, err := Config{}.Check(target)
		contains(t, target, fmt.Sprint(err), "bad target")
	}
}

func TestTerminates(t *testing.T) {
	for allow, want := range map[string]bool{
		"": false, "ok.test": false, "GET http://ok.test/*": false, "GET https://ok.test/*, ok.test": false,
		"GET https://ok.test/*": true, "GET https://ok.test/*, *": true,
	} {
		equal(t, allow, Config{Allow: rules(allow)}.Terminates(), want)
	}
	_, err := NewGate(Config{Allow: rules("GET https://ok.test/*")}, Options{})
	contains(t, "a gate with no authority", fmt.Sprint(err), "certificate authority")
}

func TestCovers(t *testing.T) {
	for pair, want := range map[string]bool{
		"*:*, *.a.test": true, "*.a.test, *.b.a.test": true, ".a.test, a.test": true, "a.test:443, a.test": true,
		"10.0.0.0/8, 10.1.2.3": true, "a.test, GET https://a.test/*": true, "GET https://a.test/*, HEAD https://a.test/b/*": true,
		"*, a.test": false, "*.a.test, b.a.test": false, ".a.test, b.a.test": false, "*, .a.test": false, "*, 198.51.100.7": false,
		"* https://a.test/*, a.test": false, "a.test, a.test:*": false,
	} {
		r := rules(pair)
		equal(t, pair, r[0].Covers(r[1]), want)
	}
}

func someRule() *rapid.Generator[Rule] {
	pick := func(t *rapid.T, from ...string) string { return rapid.SampledFrom(from).Draw(t, "part") }
	return rapid.Custom(func(t *rapid.T) Rule {
		host := pick(t, "a.test", "b.a.test", "*.a.test", ".a.test", "*.test", "*", "10.0.0.1", "198.51.100.7") + pick(t, "", "", ":443", ":80", ":*")
		if rapid.Bool().Draw(t, "whole host") {
			return must(ParseRule(host))
		}
		return must(ParseRule(pick(t, "GET", "HEAD", "PUT", "*") + pick(t, " https://", " https://", " http://") + host +
			pick(t, "/*", "/a", "/a/*", "/*/b", "/a%2fb") + pick(t, "", "", "?q=1")))
	})
}

// outcomes returns, for each of a fixed set of requests, its verdict and whether
// it would be allowed if its name led to a private address.
func outcomes(c Config) (allowed, explicit []bool) {
	p := newPolicy(c, nil)
	for _, host := range []string{"a.test", "b.a.test", "c.b.a.test", "z.test", "10.0.0.1", "198.51.100.7"} {
		for _, origin := range []string{"https://" + host, "http://" + host, "https://" + host + ":80"} {
			for _, path := range []string{"/a", "/a/b", "/a%2fb", "/z/b?q=1", "/a?q=1"} {
				for _, method := range []string{"GET ", "HEAD ", "PUT "} {
					v := must(p.check(method + origin + path))
					exact := v.Rule.kind == exactName || v.Rule.kind == wholeDomain && v.Rule.name == host
					allowed = append(allowed, v.Allowed, v.Allowed && exact)
					explicit = append(explicit, v.Explicit)
				}
			}
		}
	}
	return allowed, explicit
}

func TestRuleRelationsAgreeWithTheGate(t *testing.T) {
	implies := func(a, b []bool) bool {
		for i := range a {
			if a[i] && !b[i] {
				return false
			}
		}
		return true
	}
	rapid.Check(t, func(t *rapid.T) {
		r, o := someRule().Draw(t, "r"), someRule().Draw(t, "o")
		byR, _ := outcomes(Config{Allow: []Rule{r}})
		byO, _ := outcomes(Config{Allow: []Rule{o}})
		byBoth, _ := outcomes(Config{Allow: []Rule{r, o}})
		equal(t, "a rule covers itself", r.Covers(r), true)
		equal(t, "a further rule takes nothing away", implies(byR, byBoth), true)
		if r.Covers(o) {
			equal(t, "r allows all that o does", implies(byO, byR), true)
		}
		for i := range byR {
			if byR[i] && byO[i] && !r.Overlaps(o) {
				t.Fatalf("both allow request %d, yet they do not overlap", i/2)
			}
		}
		if r.Blocks(o) {
			all := rules("*:*, 10.0.0.1:*")
			_, deniedByR := outcomes(Config{Allow: all, Deny: []Rule{r}})
			_, deniedByO := outcomes(Config{Allow: all, Deny: []Rule{o}})
			equal(t, "r denies all that o does", implies(deniedByO, deniedByR), true)
		}
	})
}

// The guard is tested as a pure function: nothing here is dialled.
func TestGuard(t *testing.T) {
	p := newPolicy(Config{
		Allow: rules("127.0.0.9:443, 127.0.0.8:22"), Deny: rules("203.0.113.0/24"),
		Forbidden: []netip.Addr{netip.MustParseAddr("198.51.100.1")},
	}, func() []netip.Addr { return []netip.Addr{netip.MustParseAddr("10.0.0.5")} })
	for want, addresses := range map[string]string{
		"":           "198.51.100.7 192.0.2.1 2001:db8::1 64:ff9b::c633:6407 2002:c633:6407:: 127.0.0.9",
		"private":    "10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 198.18.0.1 fd12::1 ::ffff:10.0.0.1 64:ff9b::a00:1",
		"loopback":   "127.0.0.1 127.0.0.8 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1:: 2001:0:c633:6407::80ff:fffe 2001:db8::5efe:7f00:1 ::ffff:0:7f00:1",
		"link-local": "169.254.170.2 fe80::1 fe80::1%eth0",
		"metadata":   "169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd20:ce::254 64:ff9b::a9fe:a9fe",
		"multicast":  "224.0.0.1 ff02::1",
		"reserved":   "0.0.0.0 0.1.2.3 :: ::7f00:1 255.255.255.255 64:ff9b:1::1",
		"itself":     "198.51.100.1 10.0.0.5 ::ffff:198.51.100.1 2002:c633:6401::",
		"deny rule":  "203.0.113.9 ::ffff:203.0.113.9 64:ff9b::cb00:7109",
	} {
		for address := range strings.FieldsSeq(addresses) {
			for _, exact := range []bool{false, true} {
				refused := p.guard(destination{host: "ok.test", port: portHTTPS}, netip.MustParseAddr(address), exact)
				passes := want == "" || want == "private" && exact
				equal(t, fmt.Sprint(address, " passes; exact ", exact), refused == nil, passes)
				if refused != nil {
					contains(t, address, refused.Reason, want)
				}
			}
		}
	}
}

func TestHostAddrs(t *testing.T) {
	equal(t, "loopback is listed", slices.Contains(must(HostAddrs()), netip.MustParseAddr("127.0.0.1")), true)
}

func TestTallyIsBounded(t *testing.T) {
	var tally Tally
	for i := range 3 * maxTalliedDenials {
		tally.Add(Event{Verdict: Deny, Host: fmt.Sprintf("%d.test", i/2), Reason: reasonNoRule, Explicit: i == 0})
		tally.Add(Event{Verdict: Allow, Host: "ok.test", Port: 22})
	}
	denials, leftOut := tally.Denials()
	equal(t, "denials", fmt.Sprint(len(denials), denials[1].Target(), denials[1].Times, leftOut), "1001.test2 100")
	equal(t, "unexpected", tally.Unexpected(), 3*maxTalliedDenials-1)
	destinations, _ := tally.Destinations()
	equal(t, "destinations", fmt.Sprint(len(destinations), destinations[0].HostRule(), destinations[0].Times), "1ok.test:22300")
}
