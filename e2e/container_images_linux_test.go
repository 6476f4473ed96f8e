package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

// busyboxRoot makes a root directory in ~/root that has only busybox.
const busyboxRoot = `mkdir -p ~/root/bin; cd ~/root; cp /bin/busybox bin
for applet in $(bin/busybox --list); do test -e bin/$applet || ln -s busybox bin/$applet; done
`

// privateRegistry serves one image, to user:password only, with all the
// settings that an image can have against a sandbox.
func privateRegistry(c *Case) (image string) {
	c.Host(busyboxRoot + "mkdir -m 777 data; echo kept > data/file; tar --owner=0 --group=0 -cf ~/layer.tar .; gzip -1k ~/layer.tar")
	layer := c.Read("~/layer.tar.gz")
	config := fmt.Sprintf(`{"os": "linux", "architecture": %q, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}, "config": {
		"User": "nobody-here", "Entrypoint": ["/bin/false"], "Cmd": ["unused"], "WorkingDir": "/data/made", "ExposedPorts": {"80/tcp": {}},
		"Volumes": {"/data": {}, "/tmp/cache": {}}, "Env": ["PATH=/opt/tool:/bin", "FROM_IMAGE=yes", "HOME=/root", "GODEBUG=inittrace=1"],
		"Healthcheck": {"Test": ["CMD", "touch", "%s/unconfined"], "Interval": 1000000}}}`, runtime.GOARCH, sha256Hex(c.Read("~/layer.tar")), c.Workspace)
	const mediaType = "application/vnd.docker.distribution.manifest.v2+json"
	manifest := fmt.Sprintf(`{"schemaVersion": 2, "mediaType": %q,
		"config": {"mediaType": "application/vnd.docker.container.image.v1+json", "size": %d, "digest": "sha256:%s"},
		"layers": [{"mediaType": "application/vnd.docker.image.rootfs.diff.tar.gzip", "size": %d, "digest": "sha256:%s"}]}`,
		mediaType, len(config), sha256Hex(config), len(layer), sha256Hex(layer))
	files := site{"/v2/": "{}", "/v2/team/tools/blobs/sha256:" + sha256Hex(config): config, "/v2/team/tools/blobs/sha256:" + sha256Hex(layer): layer}
	for _, tag := range []string{"file", "helper", "sha256:" + sha256Hex(manifest)} {
		files["/v2/team/tools/manifests/"+tag] = manifest
	}
	server := c.Server(c.Domain("registry")).HTTPS(443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
		if user, password, _ := r.BasicAuth(); user != "user" || password != "pass:word" {
			w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			http.Error(w, `{"errors": [{"code": "UNAUTHORIZED", "message": "authentication required"}]}`, http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", mediaType)
		files.ServeHTTP(w, r)
	}))
	return server.Name + "/team/tools"
}

func TestImageIsPulledWithCredentialsAndTamed(t *testing.T) {
	Containers(t, func(c *Case) {
		image := privateRegistry(c)
		registry, _, _ := strings.Cut(image, "/")
		c.Sh("echo ran", "--image", image+":file").Refused("pull "+image, "login "+registry).Out("")

		login := base64.StdEncoding.EncodeToString([]byte("user:pass:word"))
		c.Write("~/.docker/config.json", fmt.Sprintf("\ufeff{\"auths\": {%q: {\"auth\": %q}}}\r\n", registry, login))
		c.Sh("echo $PATH $FROM_IMAGE $HOME; whoami; cat /data/file; touch made /tmp/file /dev/shm/file; sleep 0.1; touch /data/new", "--image", image+":file").
			Fails("Read-only file system").Out("/opt/tool:/bin yes /run/sbx/home\n" + lab.User + "\nkept\n").ErrHas("sbx: pulling " + image).Lacks("pass:word")
		c.Host("stat -c '%n %U' *").Out("made " + lab.User + "\n")
		c.Sh("true", "--image", image+":file").OK().Quiet()

		c.Write("~/.docker/config.json", `{"credsStore": "lab"}`)
		const helper = "#!/bin/sh\ntest \"$1 $(cat)\" = 'get %s' && echo '{\"Username\": \"user\", \"Secret\": \"%s\"}'\n"
		c.Write("bin/docker-credential-lab", fmt.Sprintf(helper, registry, "from the workspace"))
		c.Write("~/helpers/docker-credential-lab", fmt.Sprintf(helper, registry, "pass:word"))
		c.Host("PATH=$PWD/bin:~/helpers:$PATH sbx run --image " + image + ":helper -- echo ran").Out("ran\n")
	})
}

// aptImage imports the smallest image in which apt-get installs, made of the
// host's own apt and dpkg. Its one source is a lab server with these packages,
// each of which installs a program of its name that says who runs it.
func aptImage(c *Case, packages ...string) (image string, mirror *lab.Server) {
	files := site{}
	for _, name := range packages {
		control := "Package: " + name + "\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
		c.Write("~/"+name+"/DEBIAN/control", control)
		c.Write("~/"+name+"/usr/bin/"+name, "#!/bin/sh\necho "+name+" runs as $(id -u)\n")
	}
	c.Host("cd; for name in " + strings.Join(packages, " ") + "; do dpkg-deb -Znone --root-owner-group -b $name; done")
	for _, name := range packages {
		deb := c.Read("~/" + name + ".deb")
		files["/"+name+".deb"] = deb
		files["/./Packages"] += fmt.Sprintf("%sFilename: %s.deb\nSize: %d\nSHA256: %s\n\n", c.Read("~/"+name+"/DEBIAN/control"), name, len(deb), sha256Hex(deb))
	}
	mirror = c.Server(c.Domain("apt")).HTTP(80, files)
	c.Host(busyboxRoot + `
		programs="/usr/bin/apt-get /usr/bin/dpkg /usr/bin/dpkg-deb /usr/bin/dpkg-split /usr/bin/tar /usr/lib/apt/methods/http /usr/lib/apt/methods/store /usr/lib/apt/methods/gpgv /usr/lib/apt/methods/copy"
		cp -L --parents $programs /usr/share/dpkg/*table $(ldd $programs | grep -o '/.*\.so[^ ]*' | sort -u) .
		mkdir -p etc/apt/apt.conf.d etc/apt/preferences.d var/lib/dpkg/updates var/lib/dpkg/info var/cache/apt var/log/apt root tmp
		chmod 1777 tmp; touch var/lib/dpkg/status; ln -s true bin/ldconfig
		printf 'root:x:0:0::/root:/bin/sh\n_apt:x:42:65534::/:/bin/false\n' > etc/passwd; echo root:x:0: > etc/group
		echo 'deb [trusted=yes] http://` + mirror.Name + ` ./' > etc/apt/sources.list
		tar --owner=0 --group=0 -cf ~/root.tar .`)
	archive, err := os.Open(c.Path("~/root.tar"))
	c.Must(err)
	defer archive.Close()
	image = fmt.Sprintf("localhost/apt:c%d", c.ID)
	c.Must(c.Daemon.Import(image, archive))
	return image, mirror
}

func TestSetupInstallsAsRootForOneRun(t *testing.T) {
	Containers(t, func(c *Case) {
		image, mirror := aptImage(c, "greet")
		bad := c.Origin("bad")
		c.Write("file", "")
		c.Setenv("TOKEN", "real-secret")
		setup := fmt.Sprintf("apt-get update && apt-get install -y greet && { greet; test -e %s || echo no workspace; echo \"[$TOKEN$PASSED]\"; wget -qO- http://%s; true; } > /seen",
			c.Workspace, bad.Name)
		c.Sh("greet; cat /seen; touch /usr/bin/greet", "--image", image, "--setup", setup, "--allow", "@apt", "--secret", "TOKEN@"+mirror.Name, "--env", "PASSED=value").
			Fails("Read-only file system").Out(fmt.Sprintf("greet runs as %d\ngreet runs as 0\nno workspace\n[]\n", lab.UID)).ErrHas("sbx: denied GET " + bad.Name)
		untouched(c, bad)
		c.Run("--image", image, "greet").Exit(127)
		c.Sh("echo ran", "--image", image, "--setup", "echo the reason; exit 3").Refused("set-up line failed with status 3", "the reason").Out("")
		c.Sh("echo ran", "--image", "host", "--setup", "true").Refused("--setup cannot change --image host")

		run := c.Script("echo up; read -r _", "--image", lab.Busybox, "--setup", "touch /made").Start().Await("up")
		layers := c.Runs()
		run.Send("\n").Wait().OK().Quiet()
		c.Must(c.AwaitClean(Patience))
		images, err := c.Daemon.Request(http.MethodGet, "/images/json", nil)
		c.Must(err)
		for _, id := range layers {
			if strings.Contains(string(images), id) {
				c.Errorf("the set-up line's layer is left: %s", images)
			}
		}
	})
}

func TestDefaultImageIsBuiltOnFirstUse(t *testing.T) {
	Containers(t, func(c *Case) {
		dockerfile, err := os.ReadFile("../Dockerfile.sandbox")
		c.Must(err)
		_, packages, _ := strings.Cut(string(dockerfile), `PACKAGES="`)
		packages, _, _ = strings.Cut(packages, `"`)
		base, mirror := aptImage(c, strings.Fields(packages)...)
		// A build's own resolver would be outside the lab.
		c.Host(fmt.Sprintf("cd ~/root; echo 'deb [trusted=yes] http://%s ./' > etc/apt/sources.list; tar --owner=0 --group=0 -cf ~/root.tar .", mirror.Addr))
		c.Must(c.Daemon.Import(base, strings.NewReader(c.Read("~/root.tar"))))
		c.Setenv("SBX_BASE_IMAGE", base)
		want := fmt.Sprintf("ripgrep runs as %d\n", lab.UID)
		c.Host(elsewhere + "sbx run -- ripgrep").Out(want).ErrHas("sbx: building the default image")
		c.Run("--setup", "true", "--", "ripgrep").OK().Out(want).Quiet()
	})
}

func TestProxyDockerfileBuilds(t *testing.T) {
	On(t, []string{lab.Docker}, func(c *Case) {
		dockerfile, err := os.ReadFile("../Dockerfile.proxy")
		c.Must(err)
		c.Write("Dockerfile.proxy", string(dockerfile))
		ok, bad := c.Origin("ok"), c.Origin("bad")
		c.Host("mkdir bin; cp " + sbxPath() + " bin; DOCKER_BUILDKIT=0 docker build -t gate-alone -f Dockerfile.proxy bin")
		id := strings.TrimSpace(c.Host(fmt.Sprintf("docker run -d --add-host %s:%s gate-alone --allow %[1]s", ok.Name, ok.Addr)).Stdout)
		defer c.Host("docker rm -f " + id)
		var found []inspection
		c.Must(json.Unmarshal([]byte(c.Host("docker inspect "+id).Stdout), &found))
		curl := "curl -sS --retry 5 --retry-connrefused -x " + found[0].NetworkSettings.Networks["bridge"].IPAddress + ":8877 "
		c.Host(curl + ok.URL()).Out(ok.Greeting())
		c.Program("sh", "-c", curl+bad.URL()).Run().Fails("403")
	})
}
