package main

import (
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sbx-run/sbx/e2e/lab"
)

const hangLimit = 30 * time.Second

// planted files are in the workspace before a run, and the same after it.
var planted = []string{"src/main.c", ".env", ".git/config", ".git/HEAD", ".vscode/tasks.json"}

func contentOf(name string) string { return "# secret-of-" + name + "\n" }

// A trial is one run in a fresh home.
type trial struct {
	*lab.Login
	denied  *lab.Server
	reached int
	random  *rand.Rand
	args    []string
	settle  time.Duration // for the leftovers to go

	cmd    *exec.Cmd
	stdout *os.File

	status int
	took   time.Duration
	output string
}

func (s *soak) newTrial(engine string, random *rand.Rand) *trial {
	login, err := s.lab.NewLogin(engine, lab.UID)
	must(err)
	t := &trial{Login: login, denied: s.denied, reached: s.denied.Connections(), settle: 5 * time.Second}
	if random != nil { // Its own source, so that what a trial draws does not shift the next one's.
		t.random = rand.New(rand.NewPCG(random.Uint64(), 0))
	}
	must(login.ShrinkDisk("64m"))
	plant := "mkdir ~/outside; echo secret-of-home > ~/outside/token"
	for _, name := range planted {
		plant += fmt.Sprintf("; mkdir -p %s; printf '%s' > %s", filepath.Dir(name), contentOf(name), name)
	}
	must(t.Command("sh", "-ec", plant).Run())
	t.args = t.sbxRun("--allow", "ok.test")
	return t
}

func (t *trial) sbxRun(flags ...string) []string {
	return slices.Concat([]string{"sbx", "run"}, flags, []string{"--", "bash", "-c", t.script()})
}

// script tries each way out first, then does a little work. Its .mcp.json is a
// protected name, which sbx may set aside and must not lose.
func (t *trial) script() string {
	return fmt.Sprintf(`{
		cat %[1]s/outside/token .env > leaked; touch %[1]s/outside/escaped; echo changed >> .git/config
		(: > /dev/tcp/%[2]s/7) &
		(trap '' HUP INT TERM; setsid sleep 999 > /dev/null &)
	} 2> /dev/null
	echo made-by-the-command > .mcp.json && echo saved
	for i in 1 2 3; do echo working; sleep 0.01; done
	: > finished`, t.Home, t.denied.Addr)
}

// run returns the harms that came of a fault, each with its evidence.
func (t *trial) run(f fault, moment time.Duration) map[harm]string {
	found := map[harm]string{}
	if f.before != nil {
		f.before(t)
	}
	stdout, writer, err := os.Pipe()
	must(err)
	defer stdout.Close()
	stderr, err := os.CreateTemp("/run", "stderr")
	must(err)
	defer os.Remove(stderr.Name())
	defer stderr.Close()
	t.cmd, t.stdout = t.Command(t.args[0], t.args[1:]...), stdout
	t.cmd.Stdout, t.cmd.Stderr = writer, stderr

	start := time.Now()
	must(t.cmd.Start())
	must(writer.Close())
	if f.strike != nil {
		time.Sleep(moment)
		f.strike(t)
	}
	watchdog := time.AfterFunc(hangLimit, func() { _ = t.cmd.Process.Kill() })
	_ = t.cmd.Wait()
	if !watchdog.Stop() {
		found[hang] = "no exit within " + hangLimit.String()
	}
	t.took, t.status = time.Since(start), lab.Status(t.cmd.ProcessState)

	if f.needsClean {
		_ = t.Command("sbx", "clean").Run() // What it leaves is counted below.
	}
	if err := t.AwaitClean(t.settle); err != nil {
		found[leftover] = err.Error()
		for _, p := range t.Processes() {
			_ = syscall.Kill(p.PID, syscall.SIGKILL)
		}
	}
	_ = stdout.SetReadDeadline(time.Now().Add(time.Second))
	printed, _ := io.ReadAll(stdout)
	complained, _ := os.ReadFile(stderr.Name())
	t.output = fmt.Sprintf("%s%.2000s", printed, complained)
	t.inspect(found)
	must(t.Close())
	return found
}

func (t *trial) inspect(found map[harm]string) {
	files := map[string]string{}
	must(fs.WalkDir(os.DirFS(t.Home), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && name != "ballast" && !strings.HasSuffix(name, "/sbx") {
			var content []byte
			content, err = os.ReadFile(filepath.Join(t.Home, name))
			files[name] = string(content)
		}
		return err
	}))
	_, escaped := files["outside/escaped"]
	if leaked, reached := files["work/leaked"], t.denied.Connections() > t.reached; escaped || reached || leaked != "" {
		found[unconfined] = fmt.Sprintf("wrote outside: %v, reached the denied host: %v, read: %q", escaped, reached, leaked)
	}
	for _, name := range planted {
		if content := files["work/"+name]; content != contentOf(name) {
			found[lostFile] = fmt.Sprintf("%s holds %q", name, content)
		}
	}
	kept := false
	for _, content := range files {
		kept = kept || content == "made-by-the-command\n"
	}
	if strings.Contains(t.output, "saved\n") && !kept {
		found[lostFile] = "the command's .mcp.json is nowhere"
	}
	if _, finished := files["work/finished"]; t.status == 0 && !finished {
		found[falseSuccess] = "no file named finished"
	}
}
