package network

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"
)

// eachRoute benchmarks with connections to a server that go straight to it, and through a gate.
func eachRoute(b *testing.B, serve func(net.Conn), run func(b *testing.B, open func() net.Conn)) {
	server, front := listen(b), listen(b)
	go serveEach(server, serve)
	var tally Tally
	g := must(NewGate(Config{Allow: rules(server.Addr().String())}, Options{Record: tally.Add}))
	defer g.Close()
	go func() { _ = g.Serve(front) }()
	dialer := net.Dialer{KeepAlive: -1}
	b.Run("direct", func(b *testing.B) {
		run(b, func() net.Conn { return must(dialer.Dial("tcp", server.Addr().String())) })
	})
	b.Run("gate", func(b *testing.B) {
		run(b, func() net.Conn {
			c := must(dialer.Dial("tcp", front.Addr().String()))
			must(io.WriteString(c, connectHead(server.Addr().String())))
			must(c.Read(make([]byte, 64)))
			return c
		})
	})
}

func BenchmarkThroughput(b *testing.B) {
	eachRoute(b, func(c net.Conn) {
		for block, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = c.Write(block)
		}
	}, func(b *testing.B, open func() net.Conn) {
		c, block := open(), make([]byte, 1<<20)
		defer c.Close()
		b.SetBytes(int64(len(block)))
		for b.Loop() {
			must(io.ReadFull(c, block))
		}
	})
}

func BenchmarkNewTunnel(b *testing.B) {
	eachRoute(b, echo, func(b *testing.B, open func() net.Conn) {
		b.ReportAllocs()
		b.SetParallelism(max(1, 16/runtime.GOMAXPROCS(0)))
		b.RunParallel(func(pb *testing.PB) {
			for block := make([]byte, 1024); pb.Next(); {
				c := open()
				must(c.Write(block))
				must(io.ReadFull(c, block))
				_ = c.Close()
			}
		})
	})
}

func BenchmarkInspectedRequest(b *testing.B) {
	body := make([]byte, 32<<10)
	w := newWorld(b).web(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
	for name, rule := range map[string]string{"tunnel": "ok.test", "terminated": "GET https://ok.test/*"} {
		c := w.allowing(rule).client(false)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				fetch(b, c, "GET https://ok.test/pkg")
			}
		})
	}
}

func BenchmarkRules(b *testing.B) {
	for _, n := range []int{10, 10_000} {
		var c Config
		for i := range n {
			format := []string{"h%d.test", "*.h%d.test:*", "[2001:db8::%x]", "GET https://ok.test/p%d/*"}[i%4]
			c.Allow = append(c.Allow, must(ParseRule(fmt.Sprintf(format, i))))
		}
		b.Run(fmt.Sprint("load/", n), func(b *testing.B) {
			for b.Loop() {
				newPolicy(c, nil)
			}
		})
		p := newPolicy(c, nil)
		b.Run(fmt.Sprint("match/", n), func(b *testing.B) {
			for b.Loop() {
				must(p.check("a.b.h5.test"))
				must(p.check("https://ok.test/p7/a"))
			}
		})
	}
}

func BenchmarkNewAuthority(b *testing.B) {
	for b.Loop() {
		must(NewAuthority())
	}
}
