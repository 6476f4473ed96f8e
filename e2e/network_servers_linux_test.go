package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/sbx-run/sbx/e2e/lab"
	"github.com/sbx-run/sbx/network"
)

// A site serves fixed content by path, whatever the method.
type site map[string]string

func (s site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if content, ok := s[r.URL.Path]; ok {
		_, _ = io.WriteString(w, content)
	} else {
		http.NotFound(w, r)
	}
}

func (s site) tarball(c *Case) string {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for name, content := range s {
		c.Must(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		_, err := io.WriteString(archive, content)
		c.Must(err)
	}
	c.Must(archive.Close())
	c.Must(zipped.Close())
	return out.String()
}

func (s site) zip(c *Case) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, content := range s {
		file, err := archive.Create(name)
		c.Must(err)
		_, err = io.WriteString(file, content)
		c.Must(err)
	}
	c.Must(archive.Close())
	return out.String()
}

func sha256Hex(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// npmSite is a registry at base + "/npm/" that has the package @lab/dep.
func npmSite(c *Case, base string) site {
	const manifest = `"name": "@lab/dep", "version": "1.0.0"`
	return site{
		"/npm/@lab/dep": `{"name": "@lab/dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {` +
			manifest + `, "dist": {"tarball": "` + base + `/npm/@lab/dep/-/dep-1.0.0.tgz"}}}}`,
		"/npm/@lab/dep/-/dep-1.0.0.tgz":          site{"package/package.json": "{" + manifest + "}", "package/index.js": `console.log("from npm")`}.tarball(c),
		"/npm/-/npm/v1/security/advisories/bulk": "{}",
	}
}

// useNpm makes the server the user's registry, and the workspace a package that needs @lab/dep.
func useNpm(c *Case, registry *lab.Server) {
	c.Write("~/.npmrc", "registry="+registry.URL()+"/npm/\n")
	c.Write("package.json", `{"name": "app", "version": "1.0.0", "dependencies": {"@lab/dep": "1.0.0"}}`)
}

// gitRoot returns a directory with the repository org/repo.git, whose README says "from git".
func gitRoot(c *Case) string {
	root := c.TempDir()
	script := exec.Command("sh", "-ec", `git init -q -b main work; cd work; echo from git >README; git add README
		git -c user.name=lab -c user.email=lab@lab.test commit -qm first
		git clone -q --bare . ../org/repo.git; git -C ../org/repo.git config http.receivepack true`)
	script.Dir = root
	if out, err := script.CombinedOutput(); err != nil {
		c.Fatalf("%v: %s", err, out)
	}
	return root
}

// gitOverHTTP serves fetches and pushes.
func gitOverHTTP(c *Case, root string) http.Handler {
	git, err := exec.LookPath("git")
	c.Must(err)
	return &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}
}

// gitOverSSH serves fetches of org/repo.git to anyone.
func gitOverSSH(c *Case, root string) func(net.Conn) {
	_, key, err := ed25519.GenerateKey(nil)
	c.Must(err)
	signer, err := ssh.NewSignerFromKey(key)
	c.Must(err)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	return func(conn net.Conn) {
		_, sessions, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for session := range sessions {
			channel, requests, err := session.Accept()
			if err != nil {
				return
			}
			for request := range requests {
				if _ = request.Reply(request.Type == "exec", nil); request.Type == "exec" {
					git := exec.Command("git", "upload-pack", filepath.Join(root, "org/repo.git"))
					input, _ := git.StdinPipe()
					go func() { _, _ = io.Copy(input, channel) }()
					git.Stdout = channel
					_ = git.Run() // its status goes to the client
					_, _ = channel.SendRequest("exit-status", false, []byte{0, 0, 0, byte(git.ProcessState.ExitCode())})
					_ = channel.Close()
				}
			}
		}
	}
}

// readAudit parses an audit log, every line of which must have the fields that are promised.
func readAudit(c *Case, path string) (events []network.Event) {
	c.Helper()
	for line := range strings.Lines(c.Read(path)) {
		for _, field := range []string{"time", "verdict", "host", "port", "protocol", "bytes_sent", "bytes_received"} {
			if !strings.Contains(line, `"`+field+`":`) {
				c.Errorf("no %s in the audit line %s", field, line)
			}
		}
		var e network.Event
		c.Must(json.Unmarshal([]byte(line), &e))
		if e.Rule == "" && e.Reason == "" {
			c.Errorf("neither rule nor reason in the audit line %s", line)
		}
		events = append(events, e)
	}
	return events
}

// auditHas checks for events written as "VERDICT PROTOCOL TARGET[ METHOD PATH STATUS]".
func auditHas(c *Case, path string, wants ...string) {
	c.Helper()
	all := "\n"
	for _, e := range readAudit(c, path) {
		all += e.Verdict + " " + e.Protocol + " " + e.Target()
		if e.Method != "" {
			all += fmt.Sprint(" ", e.Method, " ", e.Path, " ", e.Status)
		}
		all += "\n"
	}
	for _, want := range wants {
		if !strings.Contains(all, "\n"+want+"\n") {
			c.Errorf("the audit log lacks %q:%s", want, all)
		}
	}
}

// untouched checks that nothing looked a server up or connected to it.
func untouched(c *Case, server *lab.Server) {
	c.Helper()
	if server.Connections() != 0 || Lab.Queries(server.Name) != 0 {
		c.Errorf("%s had %d connections and %d lookups", server.Name, server.Connections(), Lab.Queries(server.Name))
	}
}

// sawNo checks that no request to a server has the text in its method, URL or headers.
func sawNo(c *Case, server *lab.Server, text string) {
	c.Helper()
	for _, r := range server.Requests() {
		if strings.Contains(fmt.Sprint(r), text) {
			c.Errorf("%s saw %q in %v", server.Name, text, r)
		}
	}
}

// procFile reads a file of a process, which may have just ended.
func procFile(pid int, name string) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(content)
}
