#!/bin/sh
# Installs what is missing on a Debian or Ubuntu machine.
#
#   scripts/setup.sh [run] [test] [wine] [lint] [bench] [release]
#
# System packages come from apt, through sudo if need be. The rest goes to $SBX_TOOLS.
set -eu

tools=${SBX_TOOLS:-$HOME/.cache/sbx-run-tools}
PATH=$PATH:/usr/sbin:/sbin:$tools/bin
packages=

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need PROGRAM|/PATH PACKAGE...: a program that is there from another source,
# such as Docker's own packages, is left alone.
need() {
	probe=$1
	shift
	[ -e "$probe" ] || command -v "$probe" >/dev/null || packages="$packages $*"
}

install_packages() {
	[ -n "$packages" ] || return 0
	if ! command -v apt-get >/dev/null; then
		echo "setup: this is not Debian or Ubuntu; install the equivalents of:$packages" >&2
		exit 1
	fi
	echo "setup: installing$packages"
	as_root apt-get update -qq
	# shellcheck disable=SC2086 # a list of words
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages >/dev/null
	packages=
}

# go_tool NAME VERSION PACKAGE: conda-forge's build saves minutes of compiling.
go_tool() {
	if command -v "$1" >/dev/null; then
		return
	fi
	echo "setup: installing $1 $2 in $tools"
	mkdir -p "$tools/bin"
	if command -v micromamba >/dev/null; then
		micromamba create -q -y -p "$tools/$1" -c conda-forge "$1=$2"
		ln -sf "$tools/$1/bin/$1" "$tools/bin/$1"
	else
		GOBIN=$tools/bin go install "$3@v$2"
	fi
}

need_goreleaser() { go_tool goreleaser 2.11.2 github.com/goreleaser/goreleaser/v2; }

for purpose in "$@"; do
	case $purpose in
	run)
		need bwrap bubblewrap
		;;
	test)
		# The lab and its engines.
		need ip iproute2
		need iptables iptables
		need /etc/ssl/certs/ca-certificates.crt ca-certificates
		need /usr/share/doc/busybox-static busybox-static
		need dockerd docker.io
		need podman podman
		need /usr/lib/podman/netavark netavark
		need /usr/lib/podman/aardvark-dns aardvark-dns
		need runc runc
		need rootlesskit rootlesskit
		need runsc runsc
		need catatonit catatonit
		need slirp4netns slirp4netns
		need newuidmap uidmap
		# The clients and toolchains that cases run in the sandbox.
		need curl curl
		need git git
		need ssh openssh-client
		need ps procps
		need gcc gcc libc6-dev
		need node nodejs
		need npm npm
		need /usr/bin/pip python3-pip
		need cargo cargo
		need javac default-jdk-headless
		need mvn maven
		# What makes and checks the packages and the action.
		need_goreleaser
		go_tool actionlint 1.7.12 github.com/rhysd/actionlint/cmd/actionlint
		need apparmor_parser apparmor
		need man man-db
		need rpm rpm
		need shellcheck shellcheck
		need zsh zsh
		need fish fish
		;;
	release)
		need_goreleaser
		;;
	wine)
		need wine wine wine64
		need x86_64-w64-mingw32-ld binutils-mingw-w64-x86-64
		;;
	lint)
		go_tool golangci-lint 2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint
		;;
	bench)
		need /usr/bin/rg ripgrep
		need socat socat
		need /usr/bin/time time
		need npm npm
		install_packages
		[ -d "$tools/peers/node_modules" ] || npm install --prefix "$tools/peers" --ignore-scripts --no-audit --no-fund \
			@openai/codex@0.177.4 @anthropic-ai/sandbox-runtime@0.0.78
		;;
	*)
		echo "setup: unknown purpose '$purpose': choose from run, test, wine, lint, bench and release" >&2
		exit 2
		;;
	esac
done
install_packages
