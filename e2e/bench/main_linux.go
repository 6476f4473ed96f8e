// Bench measures sbx beside its peers, or beside the same work unsandboxed, in
// the lab and as the ordinary user. It prints a Markdown table of medians.
//
//	make bench                                  the headline rows
//	make bench ARGS='-rows . -engines docker'   every row
//	make bench ARGS=-list
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/e2e/lab"
	"github.com/sbx-run/sbx/sandbox"
)

// loadName is this program's name in the lab, where it is also the workload.
const loadName = "benchload"

func main() {
	sandbox.Main()
	log.SetFlags(0)
	if strings.HasSuffix(os.Args[0], loadName) {
		load(os.Args[1], os.Args[2:])
		return
	}
	var s settings
	pattern := flag.String("rows", "^speed/", "the rows to measure, as a regular expression")
	engines := flag.String("engines", lab.Native, "the engines for rows that are not about one engine")
	list := flag.Bool("list", false, "list the rows and exit")
	flag.IntVar(&s.runs, "runs", 0, "samples of each contender (default: the row's own number)")
	flag.BoolVar(&s.quick, "quick", false, "one sample of a hundredth of the work: shows only that the rows work")
	flag.BoolVar(&s.verbose, "v", false, "print every sample")
	flag.Parse()

	selected, err := regexp.Compile(*pattern)
	if err != nil {
		log.Fatal(err)
	}
	rows := slices.Concat(speedRows(), startRows(), networkRows(), fileRows(), streamRows(), apiRows())
	if *list {
		for _, r := range rows {
			fmt.Printf("%-26s %s\n", r.name, r.work)
		}
		return
	}
	if rows = slices.DeleteFunc(rows, func(r row) bool { return !selected.MatchString(r.name) }); len(rows) == 0 {
		log.Fatalf("no row matches %q: see -list", *pattern)
	}
	os.Exit(lab.Main(lab.Options{Prepare: lab.BuildSbx, OnDisk: true}, func(l *lab.Lab) int {
		must(l.Install("sbx", os.Getenv(lab.BinaryVar)))
		must(l.Install(loadName, get(os.Executable())))
		// Closed connections would otherwise use up the lab's ports, and slow whoever runs next.
		must(os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte("0"), 0))
		serveOrigins(l)
		return report(l, s, rows, strings.Split(*engines, ","))
	}))
}

// report returns 1 if a row could not be measured. A missed target is a result.
func report(l *lab.Lab, s settings, rows []row, engines []string) (status int) {
	fmt.Println("| Row | Work | sbx | Others | Ratio | Target | Result |\n|---|---|---|---|---|---|---|")
	for _, r := range rows {
		on := engines
		if r.engine != "" {
			on = []string{r.engine}
		}
		for _, engine := range on {
			cells, err := r.measure(l, s, engine)
			if err != nil {
				cells, status = " | | | | FAILED", 1
				log.Printf("%s on %s: %v", r.name, engine, err)
			}
			fmt.Printf("| %s | %s, %s | %s |\n", r.name, r.work, engine, cells)
		}
	}
	return status
}

// must and get end the row that is being measured, by a panic that row.measure recovers.
func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

type failure struct{ error }
