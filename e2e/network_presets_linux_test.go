package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
	"github.com/sbx-run/sbx/profiles"
)

// presetServer stands in, inside the lab, for the hosts of a preset that has fixed ones.
func presetServer(c *Case, preset string) *lab.Server {
	rules, err := profiles.Policy{Allow: []string{preset}}.Network(nil)
	c.Must(err)
	var names []string
	for _, rule := range rules.Allow {
		names = append(names, strings.Split(rule.BaseURL(), "/")[2])
	}
	return c.Server(slices.Compact(names)...)
}

func TestNpmPresetInstallsAndCannotPublish(t *testing.T) {
	Each(t, func(c *Case) {
		registry := c.Server(c.Domain("npm"))
		registry.HTTPS(443, npmSite(c, registry.URL()))
		useNpm(c, registry)
		c.Sh(`npm install >&2 && node -e 'require("@lab/dep")' && npm publish --//`+registry.Name+`/npm/:_authToken=own-token >&2`,
			"--allow", "@npm", "--audit", c.Path("~/audit")).
			Fails("E405").Out("from npm\n").ErrHas("no rule allows PUT /npm/app")
		auditHas(c, "~/audit", "allow https "+registry.Name+":443 GET /npm/@lab%2fdep 200",
			"allow https "+registry.Name+":443 POST /npm/-/npm/v1/security/advisories/bulk 200", "deny https "+registry.Name+":443 PUT /npm/app 405")
		sawNo(c, registry, "PUT")
	})
}

func TestPypiPreset(t *testing.T) {
	Each(t, func(c *Case) {
		const wheel = "dep-1.0-py3-none-any.whl"
		index := c.Server(c.Domain("pypi")).HTTPS(443, site{
			"/simple/dep/": `<!DOCTYPE html><a href="/packages/` + wheel + `">` + wheel + `</a>`,
			"/packages/" + wheel: site{
				"dep.py":                     `print("from pip")`,
				"dep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
				"dep-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
				"dep-1.0.dist-info/RECORD":   "",
			}.zip(c),
		})
		c.Write("~/.config/pip/pip.conf", "[global]\nindex-url = "+index.URL()+"/simple\n")
		// Python 3.13 verifies as strictly as the last line does.
		c.Write("strict.py", `import ssl, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen(sys.argv[1], context=context).status)`)
		c.Sh("pip install -q --target . dep && python3 -c 'import dep' && python3 strict.py "+index.URL()+"/simple/dep/", "--allow", "@pypi", "--fail-on-deny").
			OK().Out("from pip\n200\n")
	})
}

func TestGoPreset(t *testing.T) {
	Each(t, func(c *Case) {
		const module = "module lab.test/dep\n"
		proxy := c.Server(c.Domain("go")).HTTPS(443, site{
			"/lab.test/dep/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
			"/lab.test/dep/@v/v1.0.0.mod":  module,
			"/lab.test/dep/@v/v1.0.0.zip":  site{"lab.test/dep@v1.0.0/go.mod": module}.zip(c),
		})
		c.Write("~/.config/go/env", "GOPROXY="+proxy.URL()+"\nGOSUMDB=off\n")
		c.Write("go.mod", "module app\n\ngo 1.21\n\nrequire lab.test/dep v1.0.0\n")
		c.Sh(`go mod download && cat "$(go env GOMODCACHE)/lab.test/dep@v1.0.0/go.mod"`, "--allow", "@go", "--fail-on-deny").OK().Out(module)
	})
}

func TestCargoPreset(t *testing.T) {
	Each(t, func(c *Case) {
		c.Must(c.InstallRust())
		crate := site{"dep-1.0.0/Cargo.toml": "[package]\nname = \"dep\"\nversion = \"1.0.0\"\n", "dep-1.0.0/src/lib.rs": "// from cargo\n"}.tarball(c)
		registry := presetServer(c, "@cargo")
		registry.HTTPS(443, site{
			"/config.json":               `{"dl": "` + registry.URL() + `/crates"}`,
			"/3/d/dep":                   `{"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "yanked": false, "cksum": "` + sha256Hex(crate) + `"}`,
			"/crates/dep/1.0.0/download": crate,
		})
		c.Write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n\n[dependencies]\ndep = \"1\"\n")
		c.Write("src/lib.rs", "")
		c.Sh(`cargo fetch && cat "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/dep-1.0.0/src/lib.rs`, "--allow", "@cargo", "--fail-on-deny").OK().Out("// from cargo\n")
	})
}

func TestMavenPreset(t *testing.T) {
	Each(t, func(c *Case) {
		// A parent is the one thing that Maven fetches without a plug-in.
		const parent = "<groupId>test.lab</groupId><artifactId>parent</artifactId><version>1</version>"
		presetServer(c, "@maven").HTTPS(443, site{
			"/maven2/test/lab/parent/1/parent-1.pom": "<project><modelVersion>4.0.0</modelVersion>" + parent + "<packaging>pom</packaging><properties><origin>from maven</origin></properties></project>",
		})
		c.Write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><parent>"+parent+"</parent><artifactId>app</artifactId><name>${origin}</name></project>")
		c.Sh("MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B validate", "--allow", "@maven", "--fail-on-deny").OK().OutHas("Building from maven")
	})
}

func TestAptPreset(t *testing.T) {
	Each(t, func(c *Case) {
		repository := func(name string) site {
			return site{
				"/debian/" + name + ".deb": name + "\n",
				"/debian/./Packages": fmt.Sprintf("Package: %s\nVersion: 1\nArchitecture: all\nFilename: %[1]s.deb\nSize: %d\nSHA256: %s\n",
					name, len(name)+1, sha256Hex(name+"\n")),
			}
		}
		mirror := c.Server(c.Domain("apt")).HTTP(80, repository("plain"))
		list := fmt.Sprintf("/etc/apt/sources.list.d/c%d.list", c.ID)
		c.Write(list, "deb [trusted=yes] http://"+mirror.Name+"/debian ./\n")
		defer os.Remove(list)
		secure := c.Server(c.Domain("apts")).HTTPS(443, repository("secure"))
		c.Write(list, c.Read(list)+"deb [trusted=yes] "+secure.URL()+"/debian ./\n")
		c.Mkdir("lists/partial")
		apt := "apt-get -qq -o Dir::Etc::sourcelist=" + list + " -o Dir::Etc::sourceparts=- -o Dir::State::lists=$PWD/lists -o Dir::Cache=$PWD -o Dir::State::status=/dev/null "
		c.Sh(apt+"update && "+apt+"download plain secure && cat *.deb", "--allow", "@apt", "--fail-on-deny").OK().Out("plain\nsecure\n")
	})
}

func TestGitHubPresetClonesAndCannotPush(t *testing.T) {
	Each(t, func(c *Case) {
		forge := presetServer(c, "@github").HTTPS(443, gitOverHTTP(c, gitRoot(c)))
		script := "cd /tmp && git clone -q " + forge.URL() + "/org/repo.git && cat repo/README && git -C repo push -q origin main:stolen"
		c.Sh(script, "--allow", "@github", "--audit", c.Path("~/audit")).Fails("405").Out("from git\n").ErrHas("no rule allows a git push")
		sawNo(c, forge, "receive-pack")
		if log := c.Read("~/audit"); strings.Contains(log, "service=") {
			c.Errorf("the audit log has a query: %s", log)
		}
		c.Sh(script, "--allow", "@github,"+forge.Name).OK().Quiet()
	})
}

func TestMethodRulesHoldAgainstCurl(t *testing.T) {
	Each(t, func(c *Case) {
		ok := c.Origin("ok")
		script := `try() { curl -s --path-as-is -o /dev/null -w '%{http_code} ' "$@"; }
			for way in --http1.1 --http2 --noproxy=; do
				[ $way = --noproxy= ] && way="--noproxy HOST"
				try $way URL/pkg/a; try $way URL/pkg/../secret; try $way URL/pkg/%2e%2e/secret; try $way URL/pkg/..%2fsecret
				try $way -X GET -d secret URL/pkg/a; try $way -H 'Host: secret.test' URL/pkg/a; echo
			done
			try --http1.1 -H 'Connection: Upgrade' -H 'Upgrade: websocket' URL/pkg/a`
		c.Sh(strings.NewReplacer("URL", ok.URL(), "HOST", ok.Name).Replace(script), "--allow", "GET "+ok.URL()+"/pkg/*").
			OK().Out(strings.Repeat("200 405 405 405 405 405 \n", 3)+"405 ").ErrHas("dot segment", "has a body", "another host", "upgrade")
		if len(ok.Requests()) != 3 {
			c.Errorf("the origin saw %v", ok.Requests())
		}
	})
}

func TestAClientThatRejectsTheAuthorityGetsAHint(t *testing.T) {
	Once(t, func(c *Case) {
		ok := c.Origin("ok")
		c.Write("pinned.pem", c.Read(lab.CAFile))
		for _, client := range []string{
			"curl -sS --capath /none --cacert pinned.pem " + ok.URL(),
			`NODE_EXTRA_CA_CERTS=pinned.pem node -e 'fetch("` + ok.URL() + `")'`,
			"GIT_SSL_CAPATH=/none GIT_SSL_CAINFO=pinned.pem git ls-remote " + ok.URL(),
		} {
			c.Sh(client, "--allow", "GET "+ok.URL()+"/*").Fails("did not accept the certificate").ErrHas("--allow " + ok.Name)
		}
		c.Sh("curl -sS --capath /none --cacert pinned.pem "+ok.URL(), "--allow", "GET "+ok.URL()+"/*", "--allow", ok.Name).OK().Out(ok.Greeting())
	})
}

func TestSecretsWorkAndStayOutside(t *testing.T) {
	Each(t, func(c *Case) {
		value := fmt.Sprintf("real-token-%d-end", c.ID)
		encoded := base64.StdEncoding.EncodeToString([]byte("x-access-token:" + value))
		other := c.Origin("other")
		private := func(next http.Handler) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				switch sent := r.Header.Get("Authorization"); {
				case sent != "Bearer "+value && sent != "Basic "+encoded:
					w.WriteHeader(http.StatusUnauthorized)
				case r.URL.Path == "/away":
					http.Redirect(w, r, other.URL(), http.StatusFound)
				default:
					next.ServeHTTP(w, r)
				}
			}
		}
		registry, forge := c.Server(c.Domain("npm")), c.Server(c.Domain("git")).HTTPS(443, private(gitOverHTTP(c, gitRoot(c))))
		registry.HTTPS(443, private(npmSite(c, registry.URL())))
		useNpm(c, registry)

		p := c.Script(`set -e; npm install --no-audit >&2; node -e 'require("@lab/dep")'
			git clone -q `+forge.URL()+`/org/repo.git /tmp/repo; cat /tmp/repo/README
			curl -fsS --location-trusted -H "Authorization: Bearer $TOKEN" `+forge.URL()+`/away
			set +e; env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null
			grep -rhas -e real-toke[n] -e 'PRIVATE KEY--[-]' . ~ /tmp /run; echo waiting; cat`,
			"--allow", "@npm,"+forge.Name+","+other.Name, "--secret", "TOKEN@@npm", "--secret", "TOKEN@"+forge.Name, "--audit", c.Path("~/audit"), "--debug").
			With("TOKEN=" + value).Start().Await("waiting\n")

		outside := inspectAll(c)
		for _, process := range c.Processes() {
			outside += process.Args
		}
		outside += c.Program("sh", "-c", `grep -rhas -e real-toke[n] -e 'PRIVATE KEY--[-]' ~/.cache "$TMPDIR"`).Run().Stdout
		p.Wait().OK().OutHas("from npm\nfrom git\n"+other.Greeting(), "TOKEN=").Lacks(value, encoded, "PRIVATE KEY---")
		outside += c.Read("~/audit")
		for _, text := range []string{value, encoded, "PRIVATE KEY---"} {
			if strings.Contains(outside, text) {
				c.Errorf("%s shows in an argument list, a file, a log or the daemon: %.300q", text, outside[max(0, strings.Index(outside, text)-200):])
			}
		}
		if requests := other.Requests(); len(requests) != 1 || requests[0].Header.Get("Authorization") == "" {
			c.Errorf("the placeholder did not follow the redirect: %v", requests)
		}
		sawNo(c, other, value)
	})
}

// inspectAll returns what the daemon, if there is one, tells of its containers and logs.
func inspectAll(c *Case) (all string) {
	if c.IsNative() {
		return ""
	}
	list, err := c.Daemon.Request(http.MethodGet, "/containers/json", nil)
	c.Must(err)
	var containers []struct{ ID string }
	c.Must(json.Unmarshal(list, &containers))
	for _, container := range containers {
		details, _ := c.Daemon.Request(http.MethodGet, "/containers/"+container.ID+"/json", nil) // another case's may have gone
		all += string(details)
	}
	if !strings.Contains(all, c.Workspace) {
		c.Errorf("the run's container is not among %s", list)
	}
	return all + c.Read(c.Daemon.Log)
}
