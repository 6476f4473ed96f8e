package cli

import (
	"context"
	"errors"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/report"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
	"github.com/sbx-run/sbx/sandbox"
)

func proxyCommand() *cli.Command {
	return &cli.Command{
		Name:        "proxy",
		Usage:       "run the gate alone, as an HTTP and SOCKS5 proxy",
		UsageText:   "sbx proxy [flags] [--listen ADDR]",
		Description: example("sbx proxy --allow example.com --listen localhost:8877"),
		Flags: gateFlags(
			&cli.StringFlag{Name: "listen", Value: "localhost:8877", Usage: "listen on `ADDR`", Category: groupGeneral},
			textFlag(groupGeneral, "ca-cert", "write the certificate that clients must trust, for presets, method rules and secrets, to `FILE`"),
			auditFlag(),
		),
		Action: proxy,
	}
}

func proxy(c *cli.Context) error {
	if c.NArg() > 0 {
		return misuse(c, "sbx proxy takes no arguments")
	}
	config, err := readConfig(c)
	if err != nil {
		return err
	}
	rules, err := sandbox.GateConfig(c.Context, config)
	if err != nil {
		return err
	}
	if name := c.String("ca-cert"); name != "" && rules.Authority != nil {
		if err := os.WriteFile(name, rules.Authority.CertPEM(), 0o644); err != nil {
			return err
		}
	} else if rules.Authority != nil {
		return hint.Errorf("add --ca-cert FILE, and have clients trust that file", "these rules make the gate terminate TLS, with a certificate that no client trusts yet")
	}
	var audit *auditLog
	if name := c.String("audit"); name != "" {
		file, err := os.OpenFile(name, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		audit = &auditLog{file: file}
	}
	var tally network.Tally
	gate, err := runtime.NewHostGate(rules, func(e network.Event) {
		tally.Add(e)
		audit.record(e)
	})
	if err != nil {
		return err
	}
	for _, secret := range rules.Secrets {
		say("the placeholder for %s is %s", secret.Name, secret.Placeholder)
	}
	err = errors.Join(serve(c.Context, c.String("listen"), gate.Serve), gate.Close(), audit.close())
	listDenials(report.New(sandbox.Result{Network: &tally}, profiles.PresetFor))
	return err
}

func relayCommand() *cli.Command {
	return &cli.Command{
		Name:        "relay",
		Usage:       "forward a loopback TCP port to a Unix socket",
		UsageText:   "sbx relay --listen ADDR --socket PATH",
		Description: example("sbx relay --listen localhost:8877 --socket /tmp/proxy.sock"),
		Flags: []cli.Flag{
			textFlag("", "listen", "listen on the loopback `ADDR`"),
			textFlag("", "socket", "connect to the Unix socket at `PATH`"),
		},
		Action: func(c *cli.Context) error {
			if c.String("listen") == "" || c.String("socket") == "" || c.NArg() > 0 {
				return misuse(c, "sbx relay takes --listen and --socket")
			}
			addr, err := net.ResolveTCPAddr("tcp", c.String("listen"))
			if err != nil {
				return err
			} else if !addr.IP.IsLoopback() {
				return hint.Errorf("listen on localhost:PORT", "%s is not a loopback address, so other machines could reach the socket", c.String("listen"))
			}
			return serve(c.Context, addr.String(), func(l net.Listener) error {
				return network.Forward(l, func() (net.Conn, error) {
					conn, err := net.Dial("unix", c.String("socket"))
					if err != nil {
						say("%v", err)
					}
					return conn, err
				})
			})
		},
	}
}

// serve listens until sbx is interrupted or terminated.
func serve(ctx context.Context, address string, accept func(net.Listener) error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Keep-alive would cost four system calls for each connection.
	l, err := (&net.ListenConfig{KeepAlive: -1}).Listen(ctx, "tcp", address)
	if err != nil {
		return hint.Wrap(err, "choose another address with --listen")
	}
	context.AfterFunc(ctx, func() { _ = l.Close() })
	say("listening on %s", l.Addr())
	return accept(l)
}
