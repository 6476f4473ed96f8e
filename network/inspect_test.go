package network

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestMethodRules(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		w := newWorld(t).web(greet)
		f := w.allowing("GET https://ok.test/pkg/*, POST https://ok.test/audit, GET http://ok.test/deb/*")
		c := f.client(http2)

		a := fetch(t, c, "GET https://ok.test/pkg/@scope%2fname?key=hunter2;a")
		equal(t, "body", a.body, "GET ok.test/pkg/@scope%2fname?key=hunter2;a ")
		equal(t, "HTTP/2", a.major == 2, http2)
		e := f.await(1)[0]
		equal(t, "event", fmt.Sprintln(e.Verdict, e.Protocol, e.Method, e.Path, e.Status, e.BytesReceived), "allow https GET /pkg/@scope%2fname 200 44\n")
		equal(t, "body", fetch(t, c, "POST https://ok.test/audit data").body, "POST ok.test/audit data")
		equal(t, "bytes sent", f.await(2)[1].BytesSent, 4)
		equal(t, "body", fetch(t, c, "GET http://ok.test/deb/a", "Connection: Upgrade", "Upgrade: h2c").body, "GET ok.test/deb/a ")

		for _, test := range [][]string{
			{"no rule allows PUT /pkg/a\nsbx: hint: allow it with --allow 'PUT https://ok.test/pkg/a'", "PUT https://ok.test/pkg/a?key=hunter2 data"},
			{"no rule allows PUT", "PUT http://ok.test/deb/a"},
			{"dot segment", "GET https://ok.test/pkg/../secret"},
			{"dot segment", "GET https://ok.test/pkg/%2e%2E/secret"},
			{"dot segment", "GET https://ok.test/pkg/..%2fsecret"},
			{"dot segment", "GET https://ok.test/pkg/%252e%252e%252fsecret"},
			{"dot segment", "GET https://ok.test/pkg/..;/secret"},
			{"backslash", "GET https://ok.test/pkg/..%5csecret"},
			{"control character", "GET https://ok.test/pkg/%00"},
			{"invalid UTF-8", "GET https://ok.test/pkg/%c0%ae%c0%ae/secret"},
			{"has a body", "GET https://ok.test/pkg/a data"},
			{"upper case", "get https://ok.test/pkg/a"},
			{"overrides", "GET https://ok.test/pkg/a", "X-HTTP-Method-Override: PUT"},
			{"overrides", "GET https://ok.test/pkg/a", "X_Original_URL: /secret"},
			{"overrides", "POST https://ok.test/audit?_method=DELETE"},
			{"upgrade", "GET https://ok.test/pkg/a", "Connection: Upgrade", "Upgrade: websocket"},
			{"another host, bad.test", "GET https://ok.test/pkg/a", "Host: bad.test"},
		} {
			a := fetch(t, c, test[1], test[2:]...)
			contains(t, fmt.Sprint(test[1:]), fmt.Sprint(a.status, a.body), "405", test[0])
		}
		_, dials, requests := w.seen()
		equal(t, "requests at the origin", len(requests), 3)
		equal(t, "the origin is spoken to in HTTP/2", requests[0].ProtoMajor, 2)
		equal(t, "the upgrade on offer", requests[2].Header.Get("Upgrade"), "")
		equal(t, "pooled connections", len(dials), 2)
		equal(t, "a query in the audit log", strings.Contains(string(must(json.Marshal(f.finish()))), "hunter2"), false)
	})
}

func TestOnlyHostsThatNeedItAreTerminated(t *testing.T) {
	w := newWorld(t).web(greet)
	w.names["inside.test"] = []string{"10.0.0.1"}
	f := w.allowing("GET https://inside.test/*, GET https://named.test/*, named.test, *")
	origins := must(x509.ParseCertificate(w.authority.Cert)).Subject.CommonName
	c := f.client(true)
	for host, want := range map[string]bool{"inside.test": false, "named.test": true, "other.test": true} {
		equal(t, host+" shows its own certificate", fetch(t, c, "GET https://"+host+"/").issuer == origins, want)
	}
	contains(t, "a wildcard's request, while a connection is pooled", fetch(t, c, "PUT https://inside.test/").body, "private address")
}

func TestBodiesAreStreamed(t *testing.T) { bothVersions(t, testBodiesAreStreamed) }

func testBodiesAreStreamed(t *testing.T, http2 bool) {
	w := newWorld(t).web(func(w http.ResponseWriter, r *http.Request) {
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			fmt.Fprintln(w, lines.Text())
			_ = http.NewResponseController(w).Flush()
		}
	})
	body, feed := io.Pipe()
	defer feed.Close()
	go fmt.Fprintln(feed, "one")
	r, err := w.allowing("POST https://ok.test/").client(http2).Post("https://ok.test/", "text/plain", body)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Body.Close()
	lines := bufio.NewReader(r.Body)
	equal(t, "line", must(lines.ReadString('\n')), "one\n")
	fmt.Fprintln(feed, "two")
	equal(t, "line", must(lines.ReadString('\n')), "two\n")
}

func TestBrokenResponseIsNotPassedAsWhole(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		w := newWorld(t).web(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(make([]byte, 10_000))
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		})
		r, err := w.allowing("GET https://ok.test/").client(http2).Get("https://ok.test/")
		if err == nil {
			defer r.Body.Close()
			_, err = io.ReadAll(r.Body)
		}
		equal(t, "the client sees an error", err != nil, true)
	})
}

func TestWebSocketUnderARuleForEveryMethod(t *testing.T) {
	w := newWorld(t).web(func(w http.ResponseWriter, _ *http.Request) {
		c, _, _ := http.NewResponseController(w).Hijack()
		defer c.Close()
		_, _ = io.WriteString(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		echo(c)
	})
	f := w.allowing("* https://ok.test/ws")
	c := tls.Client(f.connect("ok.test:443"), &tls.Config{ServerName: "ok.test", RootCAs: f.trust})
	p := peer{in: bufio.NewReader(c)}
	fmt.Fprint(c, "GET /ws HTTP/1.1\r\nHost: ok.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	status, _ := p.response()
	fmt.Fprint(c, "ping")
	equal(t, "exchange", fmt.Sprint(status, p.take(4)), "101ping")
	equal(t, "recorded status", f.finish()[0].Status, http.StatusSwitchingProtocols)
}

func TestDistrustIsExplained(t *testing.T) {
	f := newWorld(t).web(greet).allowing("GET https://ok.test/*")
	for i, test := range [][2]string{{"ok.test", "the rule ok.test gives a plain tunnel"}, {"bad.test", "another host, bad.test"}} {
		err := tls.Client(f.connect("ok.test:443"), &tls.Config{ServerName: test[0], RootCAs: x509.NewCertPool()}).Handshake()
		equal(t, "the handshake fails", err != nil, true)
		contains(t, "reason", f.await(i + 1)[i].Reason, test[1])
	}
	equal(t, "hint", f.await(1)[0].AllowWith, "ok.test")
}

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestSecrets(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		w := newWorld(t).web(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Echo", r.Header.Get("Authorization"))
			if r.URL.Path == "/away" {
				http.Redirect(w, r, "https://sub.ok.test/", http.StatusFound)
			}
		})
		f := w.gate(Config{
			Allow: rules(".ok.test:*, repo.test"),
			Secrets: []Secret{
				{"TOKEN", "fake", "hunter2", rules("ok.test:*, GET https://repo.test/mine/*, unlisted.test")},
				{"OTHER", "sham", "hunter3", rules("sub.ok.test")},
			},
		})
		c := f.client(http2)
		for _, test := range [][3]string{
			{"GET https://ok.test/fake?fake", "Bearer fake", "Bearer hunter2"},
			{"GET https://ok.test/", basic("me:fake"), basic("me:hunter2")},
			{"GET https://ok.test/", basic("me:own"), basic("me:own")},
			{"GET https://repo.test/mine/a", "fake", "hunter2"},
			{"GET https://repo.test/theirs/a", "fake", "fake"},
			{"GET https://repo.test/mine/../theirs/a", "fake", "fake"},
			{"PUT https://repo.test/mine/a", "fake", "fake"},
			{"GET http://ok.test/", "fake", "fake"},
			{"GET https://sub.ok.test/", "fake sham", "fake hunter3"},
			{"GET https://ok.test/away", "fake", "fake"},
		} {
			a := fetch(t, c, test[0], "Authorization: "+test[1])
			_, _, requests := w.seen()
			last := requests[len(requests)-1]
			equal(t, test[0]+" at the origin", last.Header.Get("Authorization"), test[2])
			equal(t, test[0]+" echoed", a.header.Get("X-Echo"), test[1])
			equal(t, "the value in the URL", strings.Contains(last.RequestURI, "hunter"), false)
		}
		contains(t, "TRACE", fetch(t, c, "TRACE https://ok.test/").body, "would echo")
		status, _ := f.send(connectHead("unlisted.test:443")).response()
		equal(t, "a secret grants no access", status, http.StatusForbidden)
		equal(t, "a value in the audit log", strings.Contains(string(must(json.Marshal(f.finish()))), "hunter"), false)
	})
}

func TestUnverifiedOriginGetsNothing(t *testing.T) {
	w := newWorld(t).web(greet)
	f := w.gate(Config{
		Allow: rules("ok.test"), Secrets: []Secret{{"TOKEN", "fake", "hunter2", rules("ok.test")}},
		Roots: must(NewAuthority()).CertPEM(),
	})
	a := fetch(t, f.client(true), "GET https://ok.test/", "Authorization: fake")
	contains(t, "answer", fmt.Sprint(a.status, a.body), "502", "unknown authority")
	_, _, requests := w.seen()
	equal(t, "requests at the origin", len(requests), 0)
}

func TestBadSecrets(t *testing.T) {
	for want, s := range map[string]Secret{
		"is empty":          {"T", "fake", "", rules("ok.test")},
		"control character": {"T", "fake", "hunter2\n", rules("ok.test")},
		"every host":        {"T", "fake", "hunter2", rules("*")},
		"over TLS only":     {"T", "fake", "hunter2", rules("GET http://ok.test/*")},
	} {
		_, err := NewGate(Config{Secrets: []Secret{s}}, Options{})
		contains(t, "error", fmt.Sprint(err), want)
	}
}

// corporateProxy serves on port 3128, and returns a channel of its request lines.
func corporateProxy(w *world) chan string {
	log := make(chan string, 100)
	w.tcp(func(c net.Conn) {
		r, err := http.ReadRequest(bufio.NewReader(c))
		if err != nil {
			return
		}
		log <- r.Method + " " + r.RequestURI
		switch sent := r.Header.Get("Proxy-Authorization"); {
		case sent != basic("me:p@ss"):
			fmt.Fprintf(c, "HTTP/1.1 407 %s\r\n\r\n%[1]s", sent)
		case r.Method != http.MethodConnect:
			fmt.Fprint(c, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nproxied")
		case strings.HasSuffix(r.RequestURI, ":22"):
			fmt.Fprint(c, "HTTP/1.1 200 OK\r\n\r\nSSH")
		default:
			fmt.Fprint(c, "HTTP/1.1 200 OK\r\n\r\n")
			Splice(c, must(net.Dial("tcp", w.ports[portHTTPS])))
		}
	}, 3128)
	return log
}

func TestUpstreamProxy(t *testing.T) {
	w := newWorld(t).web(greet)
	log := corporateProxy(w)
	env := map[string]string{"HTTPS_PROXY": "me:p%40ss@proxy.test:3128", "http_proxy": "http://me:p%40ss@proxy.test:3128/", "NO_PROXY": ".near.test"}
	upstream := must(UpstreamFromEnv(func(name string) string { return env[name] }))
	f := w.gate(Config{Allow: rules("*:*, GET https://read.test/*"), Deny: rules("bad.test"), Upstream: upstream})
	c := f.client(true)

	for _, host := range []string{"ok.test", "read.test", "a.near.test"} {
		equal(t, host, fetch(t, c, "GET https://"+host+"/").body, "GET "+host+"/ ")
	}
	equal(t, "plain HTTP", fetch(t, c, "GET http://ok.test/a").body, "proxied")
	_, body := f.connect("ok.test:80").send("GET /b HTTP/1.1\r\nHost: ok.test\r\n\r\n").response()
	equal(t, "a tunnel to port 80", body, "proxied")
	equal(t, "a server that speaks first", f.connect("ok.test:22").rest(), "SSH")
	for _, target := range []string{"bad.test:443", "10.0.0.1:443"} {
		status, _ := f.send(connectHead(target)).response()
		equal(t, target, status, http.StatusForbidden)
	}
	var lines []string
	for len(log) > 0 {
		lines = append(lines, <-log)
	}
	equal(t, "the proxy's log", strings.Join(lines, ", "),
		"CONNECT ok.test:443, CONNECT read.test:443, GET http://ok.test/a, GET http://ok.test/b, CONNECT ok.test:22")
	lookups, _, _ := w.seen()
	equal(t, "lookups", fmt.Sprint(lookups), "[a.near.test.]")
}

func TestUpstreamOverSOCKS(t *testing.T) {
	w := newWorld(t)
	w.tcp(echo, 7)
	far := w.allowing("ok.test:7")
	w.ports[1080] = far.address
	near := w.gate(Config{Allow: rules("ok.test:7"), Upstream: Upstream{HTTPS: "socks5h://proxy.test"}})
	equal(t, "echo", near.connect("ok.test:7").send("ping").rest(), "ping")
	equal(t, "protocol", far.await(1)[0].Protocol, protocolSOCKS)
}

func TestUpstreamCredentialsStayOutside(t *testing.T) {
	w := newWorld(t)
	corporateProxy(w)
	const wrong = "http://me:hunter2@proxy.test:3128"
	f := w.gate(Config{Allow: rules("ok.test:*"), Upstream: Upstream{HTTPS: wrong, HTTP: wrong}})
	seen := f.send(connectHead("ok.test:443")).rest() + fetch(t, f.client(false), "GET http://ok.test/").body
	equal(t, "refusals", strings.Count(seen, "upstream proxy: it answered 407"), 2)
	for _, bad := range []string{"http://me:hunter2%@proxy.test", "ftp://me:hunter2@proxy.test", "http://me:1/hunter2@proxy.test"} {
		_, err := UpstreamFromEnv(func(string) string { return bad })
		contains(t, bad, fmt.Sprint(err), "HTTPS_PROXY is not")
		seen += fmt.Sprint(err)
	}
	seen += string(must(json.Marshal(f.finish())))
	equal(t, "credentials in "+seen, strings.Contains(seen, "hunter2") || strings.Contains(seen, basic("me:hunter2")), false)
}

func TestSecretsDoNotComeBack(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		w := newWorld(t).web(func(w http.ResponseWriter, r *http.Request) {
			key := r.Header.Get("X-Own-Name")
			w.Header().Set("X-Early", key)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "X-Late")
			fmt.Fprint(w, "unsupported:", r.Header["Accept"], r.Header["X-Site-Api-Version"], r.Header["Content-Type"], r.Header["User-Agent"])
			_ = http.NewResponseController(w).Flush()
			w.Header().Set("X-Late", key)
			w.Header().Set(http.TrailerPrefix+"X-Unannounced", key)
		})
		f := w.gate(Config{Allow: rules("ok.test"), Secrets: []Secret{{"TOKEN", "fake", "hunter2", rules("ok.test")}}})
		var early string
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
			early = h.Get("X-Early")
			return nil
		}})
		request := must(http.NewRequestWithContext(ctx, http.MethodGet, "https://ok.test/", nil))
		for _, name := range []string{"X-Own-Name", "Accept", "X-Site-Api-Version", "Content-Type", "User-Agent"} {
			request.Header.Set(name, "fake")
		}
		r, err := f.client(http2).Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer r.Body.Close()
		equal(t, "body", string(must(io.ReadAll(r.Body))), "unsupported:[fake] [fake] [fake] [fake]")
		equal(t, "early hints", early, "fake")
		equal(t, "trailers", fmt.Sprint(r.Trailer), "map[X-Late:[fake] X-Unannounced:[fake]]")
		_, _, requests := w.seen()
		equal(t, "at the origin", requests[0].Header.Get("X-Own-Name"), "hunter2")
	})
}

func TestRuleForGitFetchTakesNoForm(t *testing.T) {
	const fetchType = "Content-Type: application/x-git-upload-pack-request"
	w := newWorld(t).web(greet)
	c := w.allowing("POST https://ok.test/*/git-upload-pack").client(true)
	equal(t, "a fetch", fetch(t, c, "POST https://ok.test/me/r.git/git-upload-pack want", fetchType).status, http.StatusOK)
	const newFile = "POST https://ok.test/me/r/new/main/git-upload-pack"
	for _, test := range [][]string{
		{newFile + " content=data"},
		{newFile + " content=data", "Content-Type: application/x-www-form-urlencoded"},
		{newFile + " {}", fetchType, "Content-Type: application/json"},
		{newFile + "?content=data", fetchType},
	} {
		contains(t, fmt.Sprint(test), fetch(t, c, test[0], test[1:]...).body, "not a git fetch")
	}
	_, _, requests := w.seen()
	equal(t, "requests at the origin", len(requests), 1)
}

// BusyBox's wget half-closes after it has asked a proxy for an https:// URL.
func TestRequestOutlivesHalfClose(t *testing.T) {
	abandoned := make(chan struct{})
	w := newWorld(t).web(func(w http.ResponseWriter, r *http.Request) {
		if greet(w, r); r.URL.Path == "/silent" {
			<-r.Context().Done()
			close(abandoned)
		}
	})
	config := Config{Allow: rules("ok.test, GET http://ok.test/*")}
	f := w.gate(config)
	contains(t, "by the proxy", f.send("GET https://ok.test/a HTTP/1.1\r\nHost: ok.test\r\n\r\n").rest(), "200 OK", "GET ok.test/a")
	contains(t, "in a tunnel", f.connect("ok.test:80").send("GET /b HTTP/1.1\r\nHost: ok.test\r\n\r\n").rest(), "200 OK", "GET ok.test/b")

	p := w.gate(config, func(g *Gate) { g.headTimeout = time.Second }).send("GET http://ok.test/silent HTTP/1.1\r\nHost: ok.test\r\n\r\n")
	eventually(t, "the request", func() bool { _, _, requests := w.seen(); return len(requests) == 3 })
	_ = p.Close()
	<-abandoned
}

func TestPathKeepsItsEncodedSlashes(t *testing.T) {
	f := newWorld(t).web(greet).allowing("GET http://ok.test/pkg/*")
	get := func(path string) string {
		_, body := f.send("GET http://ok.test" + path + " HTTP/1.1\r\nHost: ok.test\r\n\r\n").response()
		return body
	}
	equal(t, "beside a byte that needs escaping", get("/pkg/@a%2fb/^1|2"), "GET ok.test/pkg/@a%2fb/%5E1%7C2 ")
	contains(t, "in place of the rule's slash", get("/pkg%2f^"), "no rule allows GET")
}

func TestUpstreamThatOffersHTTP2(t *testing.T) {
	w := newWorld(t).web(greet)
	f := w.gate(Config{Allow: rules("ok.test:80"), Upstream: Upstream{HTTP: "https://proxy.test"}})
	equal(t, "what the proxy got", fetch(t, f.client(false), "GET http://ok.test/a").body, "GET ok.testhttp://ok.test/a ")
}

// Bodies that end on a TLS record's or an HTTP/2 frame's edge arrive whole, before
// the origin ends the response and when the connection closes right after.
func TestLargeResponsesAreNotHeldBack(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		body := strings.Repeat("0123456789abcde", 20_000)
		c := newWorld(t).web(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, body[:must(strconv.Atoi(r.URL.Path[1:]))])
			if r.URL.RawQuery == "stall" {
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			}
		}).allowing("GET https://ok.test/*").client(http2)
		for _, edge := range []int{fullRecord, 2 * fullRecord, burstBuffer, 4 * burstBuffer} {
			for size := edge - 10; size < edge+50; size += 5 {
				url := fmt.Sprint("https://ok.test/", size)
				equal(t, url, fetch(t, c, "GET "+url, "Connection: close").body == body[:size], true)
				response, err := c.Get(url + "?stall")
				equal(t, "error", err, nil)
				got := make([]byte, size)
				must(io.ReadFull(response.Body, got))
				equal(t, url+"?stall", string(got) == body[:size], true)
				_ = response.Body.Close()
			}
		}
	})
}
