package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/e2e/lab"
)

// checkout is the root of the repository, seen from this package.
const checkout = ".."

const (
	// cloneDir is a clone of a local git URL that has the checkout's files, committed or not.
	cloneDir = lab.Dir + "/release/sbx"
	// goCache shows the caller's build cache, and keeps root's writes out of it.
	goCache = lab.Dir + "/release/cache"

	goCacheVar    = "SBX_TEST_GOCACHE"
	goModCacheVar = "SBX_TEST_GOMODCACHE"
	goFlagsVar    = "SBX_TEST_GOFLAGS"
)

// The go command's settings are in the caller's /etc and home, so they are read outside the lab.
func init() {
	Prepare = append(Prepare, func() error {
		out, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE", "GOFLAGS").Output()
		if err != nil {
			return err
		}
		values := strings.Split(string(out), "\n")
		return errors.Join(os.Setenv(goCacheVar, values[0]), os.Setenv(goModCacheVar, values[1]), os.Setenv(goFlagsVar, values[2]))
	})
}

var makeClone = sync.OnceValue(func() error {
	script := exec.Command("sh", "-ec", `dir=$(dirname "$1"); mkdir -p "$dir/origin" "$dir/upper" "$dir/work" "$2"
		tar c --exclude=./.git --exclude=./bin --exclude=./dist . | tar x --no-same-owner -C "$dir/origin"
		cd "$dir/origin"; git init -q; git add -A; git -c user.name=lab -c user.email=lab@lab.test commit -qm copy
		git clone -q "file://$PWD" "$1"
		mount -t overlay cache -o "lowerdir=$3,upperdir=$dir/upper,workdir=$dir/work" "$2"`, "sh", cloneDir, goCache, os.Getenv(goCacheVar))
	script.Dir, script.Env = checkout, []string{"PATH=" + os.Getenv("PATH")}
	if out, err := script.CombinedOutput(); err != nil {
		return fmt.Errorf("cloning the checkout: %w\n%s", err, out)
	}
	return nil
})

// newBuilder returns root's case, which can build in cloneDir with no network.
// The sbx under test is not on its PATH.
func newBuilder(c *Case) *Case {
	c.Helper()
	c.Must(makeClone())
	root := NewCase(c.T, c.Engine, true)
	root.Env = append(root.Env, "GOPROXY=off",
		"GOCACHE="+goCache, "GOMODCACHE="+os.Getenv(goModCacheVar), "GOFLAGS="+os.Getenv(goFlagsVar))
	// Root needs no sudo, and a machine need not have it.
	root.Write("~/bin/sudo", "#!/bin/sh\nexec env \"$@\"\n")
	tools := cmp.Or(os.Getenv("SBX_TOOLS"), os.Getenv("HOME")+"/.cache/sbx-run-tools") // as in scripts/setup.sh
	root.Setenv("PATH", root.Path("~/bin")+":"+os.Getenv("PATH")+":"+tools+"/bin")
	return root
}
