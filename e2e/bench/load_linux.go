package main

import (
	"bufio"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/proxy"

	"github.com/sbx-run/sbx/e2e/lab"
)

// load is the workload, inside a sandbox or outside. It times itself, so that
// starting the sandbox does not count, and prints one figure.
//
//	benchload ACTION COUNT [ARG]
func load(action string, args []string) {
	count := get(strconv.Atoi(args[0]))
	if action == "bulk" || action == "many" {
		awaitProxy()
	}
	switch action {
	case "bulk":
		fetch := fetcher(args[1])
		fmt.Println(mibPerSecond(count, timed(func() { fetch(count) })))
	case "many":
		fetch := fetcher(args[1])
		fmt.Println(float64(count) * 1000 / timed(func() { inParallel(16, count, func() { fetch(1 << 10) }) }))
	case "hold":
		var open []net.Conn
		for dial := dialer(args[1]); len(open) < count; {
			open = append(open, dial())
			exchange(open[len(open)-1], 1<<10)
		}
		fmt.Println("ready")
		get(io.Copy(io.Discard, os.Stdin))
		for _, conn := range open {
			exchange(conn, 1)
		}
	case "send":
		send(os.Stdout, int64(count))
	case "receive":
		receive(os.Stdin, count)
	case "files":
		makeFiles(os.ExpandEnv(args[1]), count)
	case "api":
		fmt.Println(loadAPI(args[1], count))
	default:
		log.Fatalf("unknown action %q", action)
	}
}

// awaitProxy is for srt, which starts the command before its relay listens.
func awaitProxy() {
	if via := get(url.Parse(os.Getenv("HTTPS_PROXY"))); via.Host != "" {
		must(lab.Eventually(10*time.Second, func() error {
			conn, err := net.Dial("tcp4", via.Host)
			if err != nil {
				return err
			}
			return conn.Close()
		}))
	}
}

func mibPerSecond(bytes int, milliseconds float64) float64 {
	return float64(bytes) / (1 << 20) * 1000 / milliseconds
}

func inParallel(workers, jobs int, job func()) {
	var taken atomic.Int64
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for taken.Add(1) <= int64(jobs) {
				job()
			}
		})
	}
	all.Wait()
}

// fetcher returns a function that downloads a number of bytes. Over HTTP and
// HTTPS connections are kept. Any other route makes a new one each time.
func fetcher(route string) func(count int) {
	if route == "http" || route == "https" {
		client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 16}}
		return func(count int) {
			response, err := client.Get(fmt.Sprintf("%s://%s/%d", route, webHost, count))
			must(err)
			defer response.Body.Close()
			if response.StatusCode != http.StatusOK {
				log.Fatal(response.Status)
			}
			receive(response.Body, count)
		}
	}
	dial := dialer(route)
	return func(count int) {
		conn := dial()
		defer conn.Close()
		exchange(conn, count)
	}
}

func exchange(conn net.Conn, count int) {
	must(binary.Write(conn, binary.BigEndian, int64(count)))
	receive(conn, count)
}

func receive(r io.Reader, count int) {
	buffer := make([]byte, min(count, 1<<20))
	for count > 0 {
		n, err := r.Read(buffer[:min(count, len(buffer))])
		if count -= n; count > 0 {
			must(err)
		}
	}
}

// dialer returns a function that connects to rawHost by "connect", "socks" or
// "direct". With no proxy in the environment, every route is direct.
func dialer(route string) func() net.Conn {
	const target = rawHost + ":443"
	via := get(url.Parse(os.Getenv("HTTPS_PROXY")))
	if all := os.Getenv("ALL_PROXY"); route == "socks" && strings.HasPrefix(all, "socks") {
		via = get(url.Parse(all))
	}
	if route == "direct" || via.Host == "" {
		via = &url.URL{Host: target}
		route = "direct"
	}
	// One lookup, so that the direct baseline does not measure the lab's DNS.
	via.Host = get(net.ResolveTCPAddr("tcp4", via.Host)).String()
	switch route {
	case "direct":
		return func() net.Conn { return get(net.Dial("tcp", via.Host)) }
	case "socks":
		via.Scheme = "socks5"
		socks := get(proxy.FromURL(via, nil))
		return func() net.Conn { return get(socks.Dial("tcp", target)) }
	}
	request := "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n"
	if password, ok := via.User.Password(); ok {
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)) + "\r\n"
	}
	return func() net.Conn {
		conn := get(net.Dial("tcp", via.Host))
		get(io.WriteString(conn, request+"\r\n"))
		// The origin does not speak first, so the reader takes nothing but the answer.
		answer := bufio.NewReader(conn)
		if status := get(answer.ReadString('\n')); !strings.Contains(status, " 200") {
			log.Fatal(status, string(get(io.ReadAll(answer))))
		}
		for line := ""; line != "\r\n"; {
			line = get(answer.ReadString('\n'))
		}
		return conn
	}
}

// makeFiles makes empty files, 20 in a directory, in a tree three deep.
func makeFiles(root string, count int) {
	for i := range count {
		dir := fmt.Sprintf("%s/%d/%d/%d", root, i/20_000, i/1000%20, i/20%50)
		if i%20 == 0 {
			must(os.MkdirAll(dir, 0o755))
		}
		must(os.WriteFile(fmt.Sprintf("%s/file%d.c", dir, i), nil, 0o644))
	}
}
