# On a fresh Debian or Ubuntu machine with Go:
#   make try     sets up, builds and runs a first sandboxed command
#   make check   sets up and runs every test

PREFIX ?= /usr/local
SBX_TEST_ENGINES ?= $(if $(filter linux,$(shell go env GOOS)),native$(comma)docker$(comma)podman$(comma)podman-rootless,native)
comma := ,
export SBX_TEST_ENGINES

# Where scripts/setup.sh puts what the system has no package for.
SBX_TOOLS ?= $(HOME)/.cache/sbx-run-tools
export SBX_TOOLS
export PATH := $(PATH):$(SBX_TOOLS)/bin

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

.NOTPARALLEL:
.PHONY: build install packages release try check setup test test-unit test-e2e test-wine lint bench soak clean

# The tag leaves out a Markdown renderer, which would be set up at every start.
build:
	CGO_ENABLED=0 go build -tags urfave_cli_no_docs -ldflags='-s -w' -o bin/sbx .

# Go is seldom in root's PATH, so `sudo make install` takes what `make build` left.
install: $(if $(SUDO_USER),,build)
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/sbx '$(DESTDIR)$(PREFIX)/bin/sbx'
	@[ -n '$(DESTDIR)' ] || [ "$$(id -u)" != 0 ] || SBX_APPARMOR_PROFILE=packaging/apparmor/sbx-run-bwrap packaging/postinstall.sh configure

packages:
	scripts/setup.sh release
	THIS_MACHINE_ONLY=1 goreleaser release --snapshot --clean

release:
	scripts/setup.sh release
	goreleaser release --clean $(ARGS)

try: build
	scripts/setup.sh run
	packaging/allow-once.sh bin/sbx
	bin/sbx run -- sh -c 'echo "hello from the $$SANDBOX sandbox"'

check: setup test

setup:
	scripts/setup.sh run test

test: test-unit test-e2e

test-unit:
	go test -race $$(go list ./... | grep -v '/e2e$$')

test-e2e:
	CGO_ENABLED=0 go test -count=1 -timeout=30m ./e2e $(ARGS)

test-wine:
	scripts/test-wine.sh $(ARGS)

lint:
	scripts/setup.sh lint
	@set -e; for platform in $(PLATFORMS); do \
		echo "lint $$platform"; \
		export GOGC=400 CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		go vet ./...; \
		golangci-lint run --allow-parallel-runners ./...; \
	done
	CGO_ENABLED=0 GOOS=freebsd go build ./...

bench:
	scripts/setup.sh run test bench
	CGO_ENABLED=0 go run ./e2e/bench $(ARGS)

soak:
	scripts/setup.sh run test
	CGO_ENABLED=0 go run ./e2e/soak $(ARGS)

clean:
	rm -rf bin dist
