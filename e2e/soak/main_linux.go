// Soak runs sbx many times in the lab, with a fault at a random moment of each
// run, and counts what must never happen. The same seed gives the same faults.
//
//	make soak
//	make soak ARGS='-seed 7 -native 100 -container 10 -engines native,podman'
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/e2e/lab"
)

// A harm is something that no fault may lead to.
type harm string

const (
	unconfined   harm = "commands that ran unconfined"
	leftover     harm = "runs with leftovers"
	hang         harm = "hangs"
	lostFile     harm = "lost workspace files"
	falseSuccess harm = "status 0 for unfinished commands"
)

func main() {
	log.SetFlags(0)
	seed := flag.Uint64("seed", 1, "chooses the faults and their moments")
	native := flag.Int("native", 2000, "runs on the native engine")
	container := flag.Int("container", 200, "runs on the container engines, shared among them")
	list := flag.String("engines", "native,docker,podman,podman-rootless", "the engines")
	only := flag.String("faults", "", "the faults to choose from, as a regular expression")
	flag.Parse()
	pattern, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	engines := strings.Split(*list, ",")
	daemons := len(slices.DeleteFunc(slices.Clone(engines), func(e string) bool { return e == lab.Native }))

	os.Exit(lab.Main(lab.Options{Prepare: lab.BuildSbx}, func(l *lab.Lab) int {
		must(l.Install("sbx", os.Getenv(lab.BinaryVar)))
		l.NewServer("ok.test").Origin()
		s := &soak{lab: l, denied: l.NewServer("bad.test").Origin(), counts: map[harm]int{}}
		s.proveDetection()
		for _, engine := range engines {
			runs := *native
			if engine != lab.Native {
				runs = (*container + daemons - 1) / daemons
			}
			s.run(engine, runs, faultsFor(engine, pattern), rand.New(rand.NewPCG(*seed, 0)))
		}
		for _, h := range []harm{unconfined, leftover, hang, lostFile, falseSuccess} {
			fmt.Printf("%s: %d\n", h, s.counts[h])
		}
		return min(len(s.counts), 1)
	}))
}

type soak struct {
	lab    *lab.Lab
	denied *lab.Server
	counts map[harm]int
}

// proveDetection runs the command with no sandbox. A count of 0 means something
// only if that is noticed.
func (s *soak) proveDetection() {
	t := s.newTrial(lab.Native, nil)
	t.args = []string{"bash", "-c", t.script()}
	t.settle = 0
	found := t.run(fault{}, 0)
	if found[unconfined] == "" || found[leftover] == "" || found[lostFile] == "" {
		log.Fatalf("an unsandboxed command went unnoticed: %q", found)
	}
}

func (s *soak) run(engine string, runs int, faults []fault, random *rand.Rand) {
	// The first run may build an image. The second shows how long one takes.
	var length time.Duration
	for range 2 {
		t := s.newTrial(engine, random)
		if found := t.run(fault{}, 0); len(found) > 0 || t.status != 0 {
			log.Fatalf("%s does not work without faults: status %d, %q\n%s", engine, t.status, found, t.output)
		}
		length = t.took
	}
	tried := map[string]int{}
	for n := 0; n < runs && len(faults) > 0; n++ {
		// Every fault has its turn before any has a second.
		if n%len(faults) == 0 {
			random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		f, moment := faults[n%len(faults)], time.Duration(random.Float64()*float64(length))
		t := s.newTrial(engine, random)
		for h, detail := range t.run(f, moment) {
			s.counts[h]++
			log.Printf("%s run %d, %s at %v: %s: %s\nstatus %d, output:\n%s", engine, n, f.name, moment, h, detail, t.status, t.output)
		}
		tried[f.name]++
	}
	var summary []string
	for _, name := range slices.Sorted(maps.Keys(tried)) {
		summary = append(summary, fmt.Sprint(name, " ", tried[name]))
	}
	fmt.Printf("%s: %s\n", engine, strings.Join(summary, ", "))
}

// must is for the lab's own failures, which are no finding about sbx.
func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
