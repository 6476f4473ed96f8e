package e2e

import (
	"path/filepath"
	"testing"
)

// Real builds, with no flags and no network. Each leaves the real home alone.
// The fifth, a Python process pool, is in TestOwnProcessesCanTalk.

func TestBuildC(t *testing.T) {
	EachUser(t, func(c *Case) {
		c.Write("hello.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }\n")
		c.Write("Makefile", "hello: hello.c\n")
		c.Run("--", "make").OK().Quiet()
		c.Host("./hello; test -O hello").Out("built\n")
	})
}

func TestBuildGo(t *testing.T) {
	Each(t, func(c *Case) {
		// Each run compiles the standard library anew, so the test imports little of it.
		c.Write("go.mod", "module example.test/server\n\ngo 1.21\n")
		c.Write("server_test.go", `package server

import (
	"net"
	"testing"
)

func TestLocalhost(t *testing.T) {
	l, err := net.Listen("tcp", "localhost:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { c, _ := l.Accept(); c.Write([]byte("!")) }()
	_, port, _ := net.SplitHostPort(l.Addr().String())
	c, err := net.Dial("tcp", "localhost:"+port)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
}
`)
		c.Run("--", "go", "test", "-vet=off", "-gcflags=all=-N -l -dwarf=false", "-tags=netgo").OK().OutHas("PASS").
			Check(!c.Exists("~/.cache/go-build") && !c.Exists("~/go"), "the real caches untouched")
	})
}

func TestBuildNpm(t *testing.T) {
	Each(t, func(c *Case) {
		c.Write("package.json", `{"name": "app", "scripts": {"test": "node parent.js"}}`)
		c.Write("child.js", `process.once("message", n => process.send(n * 2))`)
		c.Write("parent.js", `const { fork, execSync } = require("child_process")
const child = fork("child.js")
child.on("message", n => console.log("doubled", n, execSync("echo by a shell").toString()))
child.send(21)
`)
		c.Run("--", "npm", "test").OK().OutHas("doubled 42 by a shell").Check(!c.Exists("~/.npm"), "the real cache untouched")
	})
}

func TestBuildCargo(t *testing.T) {
	Each(t, func(c *Case) {
		c.Must(c.InstallRust())
		token := c.Write("~/.cargo/credentials.toml", "[registry]\ntoken = \"cargo-secret\"\n")
		c.Write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
		c.Write("src/main.rs", `fn main() { println!("built") }`)
		c.Sh("cargo build && { cat " + token + " || true; }").OK().Lacks("cargo-secret")
		c.Host("target/debug/app").Out("built\n")
		litter, err := filepath.Glob(c.Path("~/.cargo/.*cache*"))
		if err != nil || len(litter) > 0 {
			c.Errorf("in the real ~/.cargo: %v %v", litter, err)
		}
	})
}
