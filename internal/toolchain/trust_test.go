//go:build unix

package toolchain

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbx-run/sbx/network"
)

// origin is a TLS server on loopback that answers 404 and notes who asked.
type origin struct {
	*httptest.Server
	mu      sync.Mutex
	headers map[string][]string // Authorization, by path
}

func newOrigin(t *testing.T) *origin {
	o := &origin{headers: map[string][]string{}}
	o.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.headers[r.URL.Path] = r.Header["Authorization"]
		http.NotFound(w, r)
	}))
	o.Config.ErrorLog = log.New(io.Discard, "", 0)
	o.StartTLS()
	t.Cleanup(o.Close)
	return o
}

func (o *origin) seen() map[string][]string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.headers)
}

func (o *origin) ca() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: o.Certificate().Raw})
}

const setupDir = "^/set up"

// shell runs a line with $URL set, and returns its output however it ends.
func (m *machine) shell(line, url string, setups ...Setup) []byte {
	cmd := exec.CommandContext(m.t.Context(), "sh", "-c", line)
	cmd.Dir = m.abs("~/work")
	cmd.Env = []string{"HOME=" + m.Home, "URL=" + url, "npm_config_update_notifier=false", "npm_config_fetch_retries=0"}
	for name := range m.env {
		cmd.Env = append(cmd.Env, name+"="+m.Getenv(name))
	}
	for _, s := range setups {
		for name, data := range s.Files {
			m.write(setupDir+"/"+name, string(data))
		}
		for name, value := range s.Env {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	output, _ := cmd.CombinedOutput()
	return output
}

func TestClientsTrustTheCA(t *testing.T) {
	roots, err := realHost(t).Roots()
	if err != nil {
		t.Fatal(err)
	}
	for program, line := range map[string]string{
		"curl":                    `curl -sS $URL`,
		"wget":                    `wget -t1 $URL`,
		"git":                     `git ls-remote $URL/repo`,
		"go":                      `GOPROXY=$URL GOSUMDB=off go list -m module.test/m@v1.0.0`,
		"node":                    `node -e 'fetch(process.env.URL)'`,
		"python3":                 `python3 -c 'import os, urllib.request as r; r.urlopen(os.environ["URL"])'`,
		"pip":                     `pip download --retries 0 --disable-pip-version-check -i $URL/simple x`,
		"cargo":                   `CARGO_NET_RETRY=0 cargo install --index sparse+$URL/ x`,
		"/usr/lib/apt/apt-helper": `/usr/lib/apt/apt-helper -o Acquire::Retries=0 -o Acquire::https::Proxy=DIRECT download-file $URL/x x`,
		"javac": `echo 'class A { public static void main(String[] a) throws Exception { new java.net.URL(a[0]).openStream(); } }' > A.java
			java A.java $URL`,
	} {
		t.Run(program, func(t *testing.T) {
			m, o := newMachine(t), newOrigin(t)
			m.useRealTools(program)
			output := m.shell(line, o.URL, m.Trust(nil, roots, m.abs(setupDir)))
			if len(o.seen()) > 0 || !regexp.MustCompile(`(?i)certificate|certification|fetch failed`).Match(output) {
				t.Fatalf("without the CA, the certificate was not refused:\n%s", output)
			}
			if output := m.shell(line, o.URL, m.Trust(o.ca(), roots, m.abs(setupDir))); len(o.seen()) == 0 {
				t.Fatalf("with the CA, no request arrived:\n%s", output)
			}
		})
	}
}

func TestTrustKeepsTheRootsAndDropsKeys(t *testing.T) {
	m, o := newMachine(t), newOrigin(t)
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("key")})
	m.write("~/roots.pem", byteOrderMark+strings.ReplaceAll(string(o.ca())+string(key), "\n", "\r\n"))
	m.env["SSL_CERT_FILE"], m.env[nodeExtraRoots] = "~/roots.pem", "~/roots.pem"
	roots, err := m.Roots()
	if err != nil {
		t.Fatal(err)
	}
	s := m.Trust(o.ca(), roots, m.abs(setupDir))
	for _, name := range []string{"ca-bundle.pem", "ca-node.pem"} {
		if !bytes.Equal(s.Files[name], bytes.Repeat(o.ca(), 2)) {
			t.Errorf("%s is not the CA and the root:\n%s", name, s.Files[name])
		}
	}
	m.useRealTools("keytool")
	if output := m.shell(`keytool -list -storepass changeit -keystore "../../set up/truststore.jks"`, "", s); !bytes.Contains(output, []byte("2 entries")) {
		t.Errorf("keytool does not accept the store:\n%s", output)
	}
}

func TestRootsRefusals(t *testing.T) {
	m := newMachine(t, "~/work/ca.pem")
	for file, want := range map[string]string{"~/work/ca.pem": "the sandbox can write it", "~/missing": "no such file"} {
		m.env["SSL_CERT_FILE"] = file
		_, err := m.Roots()
		wantError(t, err, want)
	}
}

func secret(t *testing.T, placeholder, to string) network.Secret {
	rule, err := network.ParseRule(to)
	if err != nil {
		t.Fatal(err)
	}
	return network.Secret{Placeholder: placeholder, Value: "hunter2", To: []network.Rule{rule}}
}

func TestGitAndNpmSendPlaceholders(t *testing.T) {
	m, o, other := newMachine(t), newOrigin(t), newOrigin(t)
	m.useRealTools("git", "npm")
	registry := Registry{Npmrc: []string{npmSetting("registry", other.URL), npmSetting("@corp:registry", o.URL+"/deep/")}}
	secrets := []network.Secret{secret(t, "WIDE", o.Listener.Addr().String()), secret(t, "DEEP", "GET "+o.URL+"/deep/*")}
	m.shell(`git ls-remote $URL/a; git ls-remote $URL/deep/a; git ls-remote `+other.URL+`/a; npm view @corp/x; npm view x`, o.URL,
		m.Trust(o.ca(), nil, m.abs(setupDir)), ClientSetup([]Registry{registry}, secrets, m.abs(setupDir)))

	basic := func(password string) []string {
		return []string{"Basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+password))}
	}
	want := []map[string][]string{
		{"/a/info/refs": basic("WIDE"), "/deep/a/info/refs": basic("DEEP"), "/deep/@corp/x": {"Bearer DEEP"}},
		{"/a/info/refs": nil, "/x": nil},
	}
	if diff := cmp.Diff(want, []map[string][]string{o.seen(), other.seen()}); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestAWildcardSecretGoesToTheRegistriesThatItMatches(t *testing.T) {
	registries := []Registry{{URLs: []string{"https://npm.corp.test/a/", "https://public.test/", "http://old.corp.test/"}}}
	s := ClientSetup(registries, []network.Secret{secret(t, "P", "*.corp.test")}, "/run")
	if got, want := string(s.Files["npmrc"]), "//npm.corp.test/a/:_authToken=\"P\"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func BenchmarkTrust(b *testing.B) {
	h := realHost(b)
	for b.Loop() {
		roots, _ := h.Roots()
		h.Trust(nil, roots, "/run")
	}
}
