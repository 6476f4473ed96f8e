package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/e2e/lab"
)

// installRoutes names the marked blocks of docs/install.md, and where each puts sbx.
var installRoutes = map[string]string{"source": "/usr/local/bin", "deb": "/usr/bin", "archive": "/usr/local/bin"}

func installBlock(c *Case, route string) string {
	c.Helper()
	var script string
	for _, block := range readPage(c.T, "docs/install.md") {
		if block.mark == "install="+route {
			script += block.text
		}
	}
	if script == "" {
		c.Fatalf("docs/install.md has no block marked install=%s", route)
	}
	return script
}

// onScratchSystem runs a script in the clone, on a system whose changes go to the directory that it returns.
func onScratchSystem(root *Case, name, script string) (changes string, r Result) {
	root.Helper()
	changes = root.Mkdir("~/" + name)
	const overlay = `for dir in /usr /etc /var/lib/dpkg /var/lib/apt /var/cache /var/log; do
		mkdir -p "$0$dir" "$0.work$dir"; mount -t overlay scratch -o "lowerdir=$dir,upperdir=$0$dir,workdir=$0.work$dir" $dir
	done
	rm -f /etc/apt/apt.conf.d/*needrestart /var/lib/dpkg/triggers/File; echo 'APT::Get::Assume-Yes "true";' >/etc/apt/apt.conf.d/yes
	`
	return changes, root.Program("unshare", "--mount", "--propagation", "slave", "bash", "-ec", overlay+script, changes).In(cloneDir).Run().OK()
}

func TestInstall(t *testing.T) {
	Once(t, func(c *Case) {
		root := newBuilder(c)
		root.Program("bash", "-ec", installBlock(c, "packages")).In(cloneDir).Run().OK()
		checkPackages(root)

		project := exampleProject(c)
		firstExample := readPage(t, "README.md")[0]
		for route, bin := range installRoutes {
			changes, r := onScratchSystem(root, route, installBlock(c, route)+"command -v sbx; sbx --version")
			r.OutHas(bin+"/sbx\nsbx ", "(sbx-run, linux/")
			for _, engine := range []string{native, lab.Docker} {
				if !slices.Contains(Engines(), engine) {
					continue
				}
				user := NewCase(c.T, engine, false)
				project(user)
				runBlock(user, route, codeBlock{text: "PATH=" + changes + bin + ":$PATH; command -v sbx\n" + firstExample.text}).
					OutHas(changes+bin+"/sbx\n", "tested on "+engine)
			}
		}
	})
}

func checkPackages(root *Case) {
	inDist := func(script string) Result {
		root.Helper()
		return root.Program("bash", "-eo", "pipefail", "-c", script).In(cloneDir + "/dist").Run().OK()
	}
	inDist("sha256sum -c checksums.txt").OutHas(".deb: OK", ".rpm: OK", ".tar.gz: OK")
	manual := []string{"share/man/man1/sbx.1.gz", "share/bash-completion/completions/sbx", "/_sbx", "/sbx.fish", "docs/usage.md"}
	inDist("dpkg-deb -f *.deb Depends; dpkg-deb -c *.deb").OutHas("bubblewrap\n", "/usr/bin/sbx", "sbx-run-bwrap").OutHas(manual...)
	inDist("rpm -qp --requires --list *.rpm").OutHas("bubblewrap\n", "/usr/bin/sbx").OutHas(manual...)
	inDist("tar tf *.tar.gz").OutHas(manual...)

	// The profile is put where AppArmor loads it only if that AppArmor can read it.
	onScratchSystem(root, "apparmor", `profile=/etc/apparmor.d/sbx-run-bwrap
		mkdir -p /etc/apparmor.d/abi; ln -sf /bin/false /usr/bin/aa-enabled; ln -sf /bin/true /usr/sbin/apparmor_parser
		rm -f /etc/apparmor.d/abi/4.0; dpkg -i dist/*.deb; test ! -e $profile
		touch /etc/apparmor.d/abi/4.0; dpkg -i dist/*.deb; cmp $profile packaging/apparmor/sbx-run-bwrap
		dpkg -r sbx-run; test ! -e $profile; test ! -e /usr/bin/sbx`)

	share := cloneDir + "/bin/manual/"
	root.Program("man", "--warnings", "-l", share+"man/man1/sbx.1.gz").Run().OK().Quiet().OutHas("sbx learn", "--fail-on-deny", "125")
	complete := func(words ...string) Result {
		root.Helper()
		return root.Program("bash", append([]string{"-c", `. "$0"; COMP_WORDS=(sbx "$@"); COMP_CWORD=$#; _sbx; echo "${COMPREPLY[*]}"`,
			share + "bash-completion/completions/sbx"}, words...)...).Run().OK()
	}
	complete("c").Out("capabilities check clean\n")
	complete("run", "--exp").Out("--expect-digest --export\n")
	complete("run", "--engine", "d").Out("docker\n")
	complete("run", "--", "make", "--exp").Out("\n")
	root.Program("fish", "-c", "source "+share+"fish/vendor_completions.d/sbx.fish; complete -C 'sbx run --fail'; complete -C 'sbx run --engine d'").
		Run().OK().OutHas("--fail-on-deny", "docker")
	root.Program("zsh", "-fc", `_arguments() { print -l -- $@ }; words=(sbx run --); CURRENT=3; . $0`, share+"zsh/site-functions/_sbx").
		Run().OK().OutHas("*--fail-on-deny[")
}

// No test can load a profile into the kernel. This one sees what would be loaded, and when.
func TestAppArmorProfile(t *testing.T) {
	Native(t, func(c *Case) {
		for _, name := range []string{"allow-once.sh", "apparmor/sbx-run-bwrap"} {
			content, err := os.ReadFile(filepath.Join(checkout, "packaging", name))
			c.Must(err)
			c.Write("~/packaging/"+name, string(content))
		}
		c.Write("~/bin/sudo", "#!/bin/sh\necho \"$1\" >~/asked; cat >~/profile\n")
		c.Host(`mkdir ~/'odd {dir}'; cp "$(command -v sbx)" ~/'odd {dir}'`)
		// onBrokenMachine starts whatever is called sbx.
		c.Write("~/bin/sbx", "#!/bin/sh\nexec ~/packaging/allow-once.sh ~/'odd {dir}'/sbx\n")
		const first = "PATH=~/bin:$PATH; "

		onBrokenMachine(c, first+":").Run().OK().Out("").Check(!c.Exists("~/asked"), "nothing to be loaded where sbx works")
		onBrokenMachine(c, first+bwrapSaying("setting up uid map: Permission denied")).Run().OK().OutHas("AppArmor").
			Check(c.Read("~/asked") == "apparmor_parser\n" && strings.Contains(c.Read("~/profile"), " "+c.Home+"/odd??dir?/sbx flags="), "a profile for that path")

		// Before AppArmor 4 the parser knows neither the rule nor its ABI, and can check only the rest.
		c.Host(`for profile in ~/profile ~/packaging/apparmor/sbx-run-bwrap; do
			grep -qx '  userns,' $profile
			if [ -e /etc/apparmor.d/abi/4.0 ]; then cat $profile; else sed '/^  userns,$/d; s|abi/4.0|abi/3.0|' $profile; fi |
				apparmor_parser --skip-kernel-load --skip-cache
		done`)
	})
}
