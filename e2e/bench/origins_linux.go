package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/e2e/lab"
)

const (
	// rawHost answers a 64-bit count on port 443 with that many bytes, and no TLS.
	rawHost = "raw.test"
	// webHost answers GET /COUNT with that many bytes, over HTTP and HTTPS.
	webHost = "web.test"
	// npmHost is a registry that has every package, each with ten small files.
	npmHost = "npm.test"
)

var zeros [1 << 20]byte

func serveOrigins(l *lab.Lab) {
	l.NewServer(rawHost).TCP(443, func(conn net.Conn) {
		var count int64
		for binary.Read(conn, binary.BigEndian, &count) == nil {
			send(conn, count)
		}
	})
	web := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count, _ := strconv.ParseInt(r.URL.Path[1:], 10, 64)
		w.Header().Set("Content-Length", r.URL.Path[1:])
		send(w, count)
	})
	l.NewServer(webHost).HTTP(80, web).HTTPS(443, web)

	var tarballs sync.Map
	l.NewServer(npmHost).HTTPS(443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, _, wantsTarball := strings.Cut(r.URL.Path[1:], "/")
		made, _ := tarballs.LoadOrStore(name, sync.OnceValue(func() []byte { return npmTarball(name) }))
		tarball := made.(func() []byte)()
		if wantsTarball {
			_, _ = w.Write(tarball)
			return
		}
		sum := sha512.Sum512(tarball)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"name": %q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": %[1]q, "version": "1.0.0",
			"dist": {"tarball": "https://%s/%[1]s/-/%[1]s-1.0.0.tgz", "integrity": "sha512-%[3]s"}}}}`, name, npmHost, base64.StdEncoding.EncodeToString(sum[:]))
	}))
}

func send(w io.Writer, count int64) {
	for count > 0 {
		n, err := w.Write(zeros[:min(count, int64(len(zeros)))])
		if err != nil {
			return
		}
		count -= int64(n)
	}
}

func npmTarball(name string) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	add := func(file, content string) {
		must(archive.WriteHeader(&tar.Header{Name: "package/" + file, Mode: 0o644, Size: int64(len(content))}))
		get(io.WriteString(archive, content))
	}
	add("package.json", fmt.Sprintf(`{"name": %q, "version": "1.0.0"}`, name))
	for file := range 9 {
		var source []byte
		for line := range 100 {
			source = fmt.Appendf(source, "exports.f%d = () => %q\n", line, fmt.Sprint(name, file*line))
		}
		add(fmt.Sprintf("lib/%d.js", file), string(source))
	}
	must(archive.Close())
	must(zipped.Close())
	return packed.Bytes()
}
