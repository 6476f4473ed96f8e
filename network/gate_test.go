package network

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"pgregory.net/rapid"
)

func TestConnect(t *testing.T) {
	w := newWorld(t)
	w.tcp(echo, 7)
	w.names["gone.test"] = nil
	f := w.allowing("ok.test:*, gone.test")

	p := f.send(connectHead("OK.test.:7") + "early")
	status, _ := p.response()
	equal(t, "status", status, http.StatusOK)
	equal(t, "echo after a half-close", p.send(" late").rest(), "early late")
	e := f.await(1)[0]
	e.Time = time.Time{}
	equal(t, "audit line", string(must(json.Marshal(e))),
		`{"time":"0001-01-01T00:00:00Z","verdict":"allow","host":"ok.test","port":7,"protocol":"connect","rule":"ok.test:*","bytes_sent":10,"bytes_received":10}`)

	for request, want := range map[string]string{
		connectHead("bad.test:443"):         "403 sbx: denied bad.test:443: no rule allows it\nsbx: hint: allow it with --allow bad.test\n",
		connectHead("[2001:db8::1]:22"):     "--allow '[2001:db8::1]:22'",
		connectHead("ok.test"):              "403 sbx: denied ok.test: bad destination: the port is missing",
		connectHead("0x7f.1:7"):             "usual spelling",
		connectHead("\x1b[2J.test:7"):       `403 sbx: denied \x1b[2J.test:7`,
		connectHead("me:pw@ok.test:7"):      "403 sbx: denied ok.test:7",
		connectHead("ok.test:8"):            "502 sbx: cannot reach ok.test:8: connection refused",
		connectHead("gone.test:443"):        "502 sbx: cannot reach gone.test:443: no such host",
		"CONNECT ok.test:7 HTTP/1.0\n\n":    "200",
		"CONNECT ok.test:7\r\n\r\n":         "400",
		"GET / HTTP/1.1\r\nHost: a\r\n\r\n": "405",
		"CONNECT ok.test:7 HTTP/1.1\r\n" + strings.Repeat("A: b\r\n", maxConnectHead/4): "431",
	} {
		status, body := f.send(request).response()
		contains(t, clip(request), fmt.Sprint(status, " ", body), want)
	}
	lookups, _, _ := w.seen()
	slices.Sort(lookups)
	equal(t, "lookups", fmt.Sprint(lookups), "[gone.test ok.test]")
}

func TestServerSpeaksFirst(t *testing.T) {
	w := newWorld(t)
	heard := make(chan string, 1)
	w.tcp(func(c net.Conn) {
		_, _ = io.WriteString(c, "hello")
		_ = closeWrite(c)
		heard <- string(must(io.ReadAll(c)))
	}, 22)
	p := w.allowing("ok.test:22").connect("ok.test:22")
	equal(t, "greeting, then its end", p.take(100), "hello")
	p.send("bye").rest()
	equal(t, "heard after the server's half-close", <-heard, "bye")
}

func TestBulkDataIsIntact(t *testing.T) {
	w := newWorld(t)
	w.tcp(func(c net.Conn) { _, _ = io.Copy(c, c) }, 7)
	f := w.allowing("ok.test:7")
	data := make([]byte, 8<<20)
	_, _ = rand.Read(data[1:])
	for _, exhausted := range [][2]int32{{0, 0}, {maxPipes, 0}, {maxPipes, maxBurstBuffers}} {
		pipesInUse.Add(exhausted[0])
		burstBuffersInUse.Add(exhausted[1])
		p := f.connect("ok.test:7")
		go func() {
			p.send(string(data[:1<<20]))
			time.Sleep(2 * burstLength)
			_ = p.send(string(data[1<<20:])).CloseWrite()
		}()
		equal(t, fmt.Sprint("intact with ", exhausted, " taken"), bytes.Equal(must(io.ReadAll(p.in)), data), true)
		pipesInUse.Add(-exhausted[0])
		burstBuffersInUse.Add(-exhausted[1])
	}
	for _, e := range f.await(3) {
		equal(t, "bytes", [2]int64{e.BytesSent, e.BytesReceived}, [2]int64{8 << 20, 8 << 20})
	}
}

func TestForward(t *testing.T) {
	server, front := listen(t), listen(t)
	go serveEach(server, echo)
	ended := make(chan error)
	go func() {
		ended <- Forward(front, func() (net.Conn, error) { return net.Dial("tcp", server.Addr().String()) })
	}()
	equal(t, "echo", dial(t, front.Addr().String()).send("ping").rest(), "ping")
	_ = front.Close()
	equal(t, "result", <-ended, nil)
}

func TestOnlyGuardedAddressesAreDialled(t *testing.T) {
	w := newWorld(t)
	w.tcp(echo, portHTTPS)
	w.names = map[string][]string{
		"inside.test": {"10.0.0.1"}, "inside.wild.test": {"10.0.0.1"}, "loop.wild.test": {"127.0.0.1"}, "denied.wild.test": {"203.0.113.1"},
		"mixed.wild.test": {"127.0.0.1", "198.51.100.9"}, "slow.wild.test": {silentAddress, "2001:db8::1"},
	}
	f := w.gate(Config{Allow: rules("inside.test, *.wild.test"), Deny: rules("203.0.113.0/24")})
	for host, want := range map[string]string{
		"inside.wild.test": "private address, which no wildcard reaches\nsbx: hint: allow it with --allow inside.wild.test",
		"loop.wild.test":   "it resolves to 127.0.0.1, a loopback address",
		"denied.wild.test": "the deny rule 203.0.113.0/24 matches",
	} {
		status, body := f.send(connectHead(host + ":443")).response()
		contains(t, host, fmt.Sprint(status, body), "403", want)
	}
	for _, host := range []string{"inside.test", "mixed.wild.test", "slow.wild.test"} {
		equal(t, host, f.connect(host+":443").send("ping").rest(), "ping")
	}
	lookups, dials, _ := w.seen()
	equal(t, "dials", strings.Join(dials, " "), "10.0.0.1:443 198.51.100.9:443 [2001:db8::dead]:443 [2001:db8::1]:443")
	equal(t, "only exact names get search domains", fmt.Sprint(lookups[3:]), "[inside.test mixed.wild.test. slow.wild.test.]")
}

func TestSOCKS(t *testing.T) {
	w := newWorld(t)
	w.tcp(echo, 7)
	f := w.allowing("ok.test:*, 198.51.100.7:7, [2001:db8::1]:7")
	for _, host := range []string{"ok.test", "198.51.100.7", "2001:db8::1"} {
		p, code := f.socks(socksConnect, host, 7)
		equal(t, host, fmt.Sprint(code, p.send("ping").rest()), "0ping")
	}
	f.await(3)
	for i, test := range []struct {
		command byte
		host    string
		port    uint16
		code    byte
		why     string
	}{
		{socksConnect, "bad.test", 7, socksNotAllowed, reasonNoRule},
		{socksConnect, "bad.test\x00.ok.test", 7, socksNotAllowed, "cannot contain"},
		{socksConnect, "", 7, socksNotAllowed, "host is missing"},
		{socksConnect, "ok.test", 0, socksNotAllowed, "port is missing"},
		{socksConnect, "ok.test", 8, socksUnreachable, "refused"},
		{2, "ok.test", 7, socksBadCommand, "only the SOCKS command CONNECT"},
		{3, "ok.test", 7, socksBadCommand, "only the SOCKS command CONNECT"},
	} {
		_, code := f.socks(test.command, test.host, test.port)
		equal(t, fmt.Sprint(test), code, test.code)
		e := f.await(4 + i)[3+i]
		contains(t, fmt.Sprint(test), e.Reason+e.Error, test.why)
	}
	equal(t, "a client that insists on a password", f.send("\x05\x01\x02").rest(), "\x05\xff")
}

// clientHello returns the first record that a TLS client sends.
func clientHello(name string) []byte {
	near, far := net.Pipe()
	defer far.Close()
	go func() { _ = tls.Client(near, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake() }()
	record := make([]byte, maxHello)
	return record[:must(far.Read(record))]
}

func inRecordsOf(size int, hello []byte) (records []byte) {
	for part := range slices.Chunk(hello[recordHeader:], size) {
		records = append(append(records, recordHandshake, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return records
}

func TestHelloCheck(t *testing.T) {
	good, bad := clientHello("ok.test"), clientHello("bad.test")
	for name, test := range map[string]struct {
		target string
		first  []byte
		why    string
	}{
		"its own name":        {"ok.test", good, ""},
		"another spelling":    {"ok.test", clientHello("OK.Test"), ""},
		"no name":             {"ok.test", clientHello(""), ""},
		"split":               {"ok.test", inRecordsOf(3, good), ""},
		"not TLS":             {"ok.test", []byte("SSH-2.0\r\n"), ""},
		"a length of 278":     {"ok.test", []byte{0x16, 1, 0, 0, 7, 0, 0, 0}, ""},
		"address and allowed": {"198.51.100.7", good, ""},
		"address and denied":  {"198.51.100.7", bad, "another host, bad.test"},
		"denied name":         {"ok.test", bad, "another host, bad.test"},
		"other allowed name":  {"ok.test", clientHello("other.test"), "another host, other.test"},
		"split and denied":    {"ok.test", inRecordsOf(1, bad), "another host, bad.test"},
		"odd version":         {"ok.test", append([]byte{recordHandshake, 0, 0}, bad[3:]...), "another host, bad.test"},
		"a warning first":     {"ok.test", append([]byte{recordAlert, 3, 1, 0, 2, 1, 90}, bad...), "malformed"},
		"cut short":           {"ok.test", good[:100], "incomplete"},
		"endless":             {"ok.test", bytes.Repeat([]byte{recordHandshake, 3, 1, 0, 0}, maxHello), "too long"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			heard := make(chan []byte, 1)
			w.tcp(func(c net.Conn) { b, _ := io.ReadAll(c); heard <- b }, portHTTPS)
			f := w.allowing("ok.test, other.test, 198.51.100.7")
			p := f.connect(test.target + ":443")
			for segment := range slices.Chunk(test.first, 1+len(test.first)/50) {
				p.send(string(segment))
			}
			p.rest()
			e := f.await(1)[0]
			contains(t, "reason", e.Reason, test.why)
			if test.why == "" {
				equal(t, "passed unchanged", e.Verdict == Allow && bytes.Equal(<-heard, test.first), true)
			} else {
				equal(t, "cut", e.Verdict == Deny && len(<-heard) == 0, true)
			}
		})
	}
}

func TestPlainHTTPChecksEachRequest(t *testing.T) {
	w := newWorld(t).web(greet)
	w.tcp(echo, 7)
	f := w.allowing("ok.test:80, ok.test:7, tls.test")
	p := f.send("")
	for _, test := range [][2]string{
		{"http://ok.test/a?b", "200 GET ok.test/a?b"},
		{"http://bad.test/", "405 sbx: denied bad.test:80: no rule allows it\nsbx: hint: allow it with --allow bad.test:80"},
		{"http://tls.test/", "405 sbx: denied tls.test:80"},
		{"https://tls.test/", "200 GET tls.test/"},
		{"ftp://ok.test:80/", "405"},
		{"http://OK.test./", "200 GET ok.test/"},
	} {
		status, body := p.send("GET " + test[0] + " HTTP/1.1\r\nHost: bad.test\r\nProxy-Authorization: x\r\n\r\n").response()
		contains(t, test[0], fmt.Sprint(status, " ", body), test[1])
	}
	status, _ := p.send(connectHead("ok.test:7") + "ping").response()
	equal(t, "CONNECT on the same connection", fmt.Sprint(status, p.rest()), "200ping")
	_, _, requests := w.seen()
	equal(t, "requests at the origin", len(requests), 3)
	equal(t, "added or hop-by-hop headers", fmt.Sprint(requests[0].Header), "map[]")
	equal(t, "events", len(f.finish()), 7)
}

func TestTunnelToPort80ChecksEachHost(t *testing.T) {
	for name, last := range map[string]string{
		"header":     "GET / HTTP/1.1\r\nHost: bad.test\r\n\r\n",
		"URL":        "\r\nGET http://bad.test/ HTTP/1.1\r\nHost: ok.test\r\n\r\n",
		"two hosts":  "GET / HTTP/1.1\r\nHost: ok.test\r\nHost: bad.test\r\n\r\n",
		"bare HTTP2": "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).web(greet)
			f := w.allowing("ok.test:80")
			p := f.connect("ok.test:80").send("PUT /a HTTP/1.1\r\nHost: ok.test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nA: b\r\n\r\n" +
				"PUT /b HTTP/1.1\r\nHost: ok.test:80\r\nUpgrade: websocket\r\nContent-Length: 2\r\n\r\nho")
			for _, want := range []string{"PUT ok.test/a hi", "PUT ok.test:80/b ho"} {
				_, body := p.response()
				equal(t, "body", body, want)
			}
			equal(t, "answer", p.send(last).rest(), "")
			e := f.await(1)[0]
			equal(t, e.Reason, strings.Contains(e.Reason, "another host, bad.test") || strings.Contains(e.Reason, "well-formed"), true)
			_, _, requests := w.seen()
			equal(t, "requests at the origin", len(requests), 2)
		})
	}
}

func TestDirectConnections(t *testing.T) {
	for _, via := range []bool{false, true} {
		t.Run(fmt.Sprint("via=", via), func(t *testing.T) {
			w := newWorld(t)
			w.tcp(echo, 7, portSSH)
			w.names["loop.test"] = []string{"127.0.0.1"}
			config := Config{Allow: rules("ok.test:7, any.test:*, loop.test:7"), Deny: rules("any.test:80")}
			outer := w.gate(config)
			inner := outer
			if via {
				inner = w.gate(config, func(g *Gate) { g.options.Via, g.options.Dialer = outer.address, &net.Dialer{} })
			}
			r := inner.stub()

			equal(t, "echo", must(inner.direct(r, "OK.test", 7)).send("ping").rest(), "ping")
			e := outer.await(1)[0]
			equal(t, "event", fmt.Sprintln(e.Verdict, e.Protocol, e.Target(), e.BytesSent), "allow direct ok.test:7 4\n")
			equal(t, "a guarded name", must(inner.direct(r, "loop.test", 7)).send("ping").rest(), "")
			contains(t, "reason", outer.await(2)[1].Reason, "loopback")

			addrs := must(r.LookupNetIP(context.Background(), "ip", "any.test."))
			equal(t, "one loopback address", len(addrs) == 1 && addrs[0].Unmap().Is4() && addrs[0].IsLoopback(), true)
			var ports []uint16
			inner.listeners.Range(func(at, _ any) bool { ports = append(ports, at.(netip.AddrPort).Port()); return true })
			slices.Sort(ports)
			equal(t, "ports", fmt.Sprint(ports), "[7 7 22 443]")
			p, _ := outer.socks(socksConnect, addrs[0].Unmap().String(), 7)
			equal(t, "a made-up address at the proxy", p.send("ping").rest(), "ping")
			equal(t, "its event", outer.await(3)[2].Target(), "any.test:7")

			_, err := inner.direct(r, "bad.test", 7)
			contains(t, "a denied name", fmt.Sprint(err), "no such host")
			events := inner.finish()
			e = events[len(events)-1]
			equal(t, "event", fmt.Sprintln(e.Verdict, e.Protocol, e.Target(), e.AllowWith), "deny dns bad.test bad.test\n")
			equal(t, "events", len(events), map[bool]int{false: 4, true: 1}[via])
			lookups, _, _ := w.seen()
			equal(t, "lookups", fmt.Sprint(lookups), "[ok.test loop.test any.test]")
		})
	}
}

func query(name string, kind dnsmessage.Type) []byte {
	question := dnsmessage.Question{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}
	return must((&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack())
}

func TestStubAnswers(t *testing.T) {
	f := newWorld(t).allowing("ok.test")
	s := newStub(f.Gate, func(netip.AddrPort) (net.Listener, error) { return nil, fmt.Errorf("address in use") })
	for _, test := range []struct {
		name    string
		kind    dnsmessage.Type
		code    dnsmessage.RCode
		answers int
	}{
		{"app.localhost.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, 1},
		{"localhost.", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, 1},
		{"ok.test.", dnsmessage.TypeTXT, dnsmessage.RCodeSuccess, 0},
		{"1.0.128.127.in-addr.arpa.", dnsmessage.TypePTR, dnsmessage.RCodeNameError, 0},
		{"_http._tcp.ok.test.", dnsmessage.TypeSRV, dnsmessage.RCodeNameError, 0},
		{"_http._tcp.sbx-proxy.", dnsmessage.TypeSRV, dnsmessage.RCodeNameError, 0},
		{"_db._tcp.bad.test.", dnsmessage.TypeSRV, dnsmessage.RCodeNameError, 0},
		{"data.bad.test.", dnsmessage.TypeTXT, dnsmessage.RCodeNameError, 0},
		{"\x1b.test.", dnsmessage.TypeA, dnsmessage.RCodeNameError, 0},
		{"ok.test.", dnsmessage.TypeA, dnsmessage.RCodeServerFailure, 0},
	} {
		var m dnsmessage.Message
		equal(t, "unpacking", m.Unpack(s.respond(query(test.name, test.kind))), nil)
		equal(t, test.name, fmt.Sprint(m.RCode, len(m.Answers)), fmt.Sprint(test.code, test.answers))
	}
	events := f.finish()
	equal(t, "events", fmt.Sprintln(len(events), events[0].Host, events[1].Host, events[2].Host), `4 _db._tcp.bad.test data.bad.test \x1b.test`+"\n")
	contains(t, "reason", events[3].Reason, "address in use")
}

func TestEveryFrontEndGivesOneVerdict(t *testing.T) {
	w := newWorld(t)
	w.tcp(func(c net.Conn) {
		if _, err := c.Read(make([]byte, 1024)); err == nil {
			_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
		}
	}, portSSH, portHTTP, portHTTPS)
	w.names = map[string][]string{"b.a.test": {"10.0.0.1"}, "loop.test": {"127.0.0.1"}}
	hostRules := rapid.SliceOfN(someRule().Filter(func(r Rule) bool { return r.method == "" }), 0, 4)
	rapid.Check(t, func(t *rapid.T) {
		w.t = t
		config := Config{Allow: hostRules.Draw(t, "allow"), Deny: hostRules.Draw(t, "deny")}
		config.Deny = config.Deny[:len(config.Deny)/3]
		host := rapid.SampledFrom([]string{"a.test", "A.Test.", "b.a.test", "c.a.test", "loop.test", "10.0.0.1", "198.51.100.7", "0x7f.1"}).Draw(t, "host")
		port := rapid.SampledFrom([]uint16{portSSH, portHTTP, portHTTPS, portHTTPS}).Draw(t, "port")
		target := fmt.Sprint(host, ":", port)
		f := w.gate(config)
		earlier, _, _ := w.seen()
		reached := func(p peer, url string) bool {
			status, _ := p.send("GET " + url + "/ HTTP/1.1\r\nHost: " + target + "\r\n\r\n").response()
			return status == http.StatusOK
		}

		p := f.send(connectHead(target))
		status, _ := p.response()
		want := status == http.StatusOK && reached(p, "")
		equal(t, "plain HTTP", reached(f.send(""), "http://"+target), want)
		p, code := f.socks(socksConnect, host, port)
		equal(t, "SOCKS", code == socksSucceeded && reached(p, ""), want)
		if !looksLikeAddress(host) {
			p, err := f.direct(f.stub(), host, port)
			equal(t, "direct", err == nil && reached(p, ""), want)
		}
		if lookups, _, _ := w.seen(); want || len(lookups) == len(earlier) { // Check cannot know what a name resolves to
			v, _ := config.Check(target)
			equal(t, "Check", v.Allowed, want)
		}
		for _, e := range f.finish() {
			equal(t, e.Protocol+" event", e.Verdict == Allow, want)
		}
	})
}

func TestDrainDeliversLastWords(t *testing.T) {
	w := newWorld(t)
	heard := make(chan string, 1)
	w.tcp(func(c net.Conn) { heard <- string(must(io.ReadAll(c))) }, 7)
	w.names["ok.test"] = []string{silentAddress, "2001:db8::1"}
	f := w.allowing("ok.test:7")
	_ = must(f.direct(f.stub(), "ok.test", 7)).send("bye").Close()
	eventually(t, "the connection to be accepted", func() bool { _, dials, _ := w.seen(); return len(dials) > 0 })
	f.Drain(patience)
	equal(t, "bytes", f.finish()[0].BytesSent, 3)
	equal(t, "heard", <-heard, "bye")
}

func TestCloseEndsEverything(t *testing.T) {
	w := newWorld(t).web(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	release := make(chan struct{})
	w.tcp(func(net.Conn) { <-release }, 7)
	defer close(release)
	w.names["slow.test"] = []string{silentAddress}
	f := w.allowing("ok.test:7, slow.test, GET https://web.test/*")

	_ = f.connect("ok.test:7").CloseWrite()
	must(f.direct(f.stub(), "ok.test", 7))
	f.send(connectHead("slow.test:443"))
	f.send("CONNECT half")
	for _, c := range []*http.Client{f.client(false), f.client(true)} {
		go func() {
			if r, err := c.Get("https://web.test/"); err == nil {
				_ = r.Body.Close()
			}
		}()
	}
	eventually(t, "all to be under way", func() bool {
		_, dials, requests := w.seen()
		return len(requests) == 2 && len(slices.DeleteFunc(dials, func(d string) bool { return d == "198.51.100.7:443" })) == 3
	})

	equal(t, "events", len(f.finish()), 5)
	equal(t, "a second Close", f.Close(), nil)
	equal(t, "Serve after Close", f.Serve(listen(t)), nil)
	eventually(t, "the gate's goroutines to end", func() bool {
		stacks := make([]byte, 1<<20)
		stacks = stacks[:runtime.Stack(stacks, true)]
		return !bytes.Contains(stacks, []byte("network.(*Gate)")) && !bytes.Contains(stacks, []byte("persistConn"))
	})
}
