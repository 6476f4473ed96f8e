// Inlab runs a command, or a shell, in a new lab with the checkout's sbx.
//
//	go run ./e2e/lab/cmd/inlab [-engine NAME] [-root] [-disk] [--] [CMD [ARG...]]
//
// The origins ok.test and bad.test are there, and an upstream proxy at proxy.test:3128.
package main

import (
	"flag"
	"log"
	"os"
	"os/signal"

	"github.com/sbx-run/sbx/e2e/lab"
)

func main() {
	log.SetFlags(0)
	engine := flag.String("engine", lab.Native, "native, docker, podman or podman-rootless")
	root := flag.Bool("root", false, "run as root instead of the ordinary user")
	disk := flag.Bool("disk", false, "keep files on the disk instead of in memory")
	flag.Parse()
	uid, args := lab.UID, flag.Args()
	if *root {
		uid = 0
	}
	if len(args) == 0 {
		args = []string{"bash"}
	}
	os.Exit(lab.Main(lab.Options{Prepare: lab.BuildSbx, OnDisk: *disk}, func(l *lab.Lab) int {
		status, err := run(l, *engine, uid, args)
		if err != nil {
			log.Fatal(err)
		}
		return status
	}))
}

func run(l *lab.Lab, engine string, uid int, args []string) (int, error) {
	if err := l.Install("sbx", os.Getenv(lab.BinaryVar)); err != nil {
		return 0, err
	}
	login, err := l.NewLogin(engine, uid)
	if err != nil {
		return 0, err
	}
	if err := login.InstallRust(); err != nil {
		log.Print("no Rust in this lab: ", err)
	}
	l.NewServer("ok.test").Origin()
	l.NewServer("bad.test").Origin()
	l.NewServer("proxy.test").Proxy(3128, "")

	// The command keeps the caller's terminal, and Ctrl-C is for it alone.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	cmd := login.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setsid = os.Stdin, os.Stdout, os.Stderr, false
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	return lab.Status(cmd.ProcessState), nil
}
