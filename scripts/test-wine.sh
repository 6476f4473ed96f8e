#!/bin/sh
# Runs the Windows tests under Wine, in a throwaway prefix. Wine has no
# AppContainer, so they cover starting and ending a command, never confinement.
#
#   scripts/test-wine.sh [go test flags]
set -eu
cd "$(dirname "$0")/.."
scripts/setup.sh wine

work=$(mktemp -d)
trap 'wineserver -k || true; wineserver -w; rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
# Without these libraries Wine would download Mono and Gecko, and add menus to the desktop.
export WINEPREFIX="$work/prefix" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' LC_ALL=C.UTF-8
export GOOS=windows GOARCH=amd64 CGO_ENABLED=0
unset DISPLAY WAYLAND_DISPLAY HTTP_PROXY HTTPS_PROXY http_proxy https_proxy

# The server stays up, or each program would wait for Wine's services to start.
mkdir "$WINEPREFIX"
wineserver -p
wine wineboot --init >"$work/boot.log" 2>&1 &
boot=$!
go build -o "$work/sbx.exe" .
wait "$boot" || { cat "$work/boot.log" && exit 1; }

# Go needs a library that Wine gained in version 9. Its one function is another's.
library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
if [ ! -e "$library" ]; then
	printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$work/exports.def"
	x86_64-w64-mingw32-as -o "$work/empty.o" /dev/null
	x86_64-w64-mingw32-ld --shared --entry 0 -o "$library" "$work/empty.o" "$work/exports.def"
fi

go test -exec wine -tags wine -ldflags=-checklinkname=0 -count=1 -timeout=90s ./internal/winproc ./runtime/appcontainer ./runtime/seatbelt "$@"

mkdir "$work/project"
cd "$work/project"
wine cmd /c mkdir twin
for engine in native auto; do
	status=0
	wine ../sbx.exe run --engine "$engine" -- cmd /c mkdir ran 2>../error || status=$?
	if [ "$status" != 125 ] || [ -e ran ] || [ ! -d twin ] || ! grep -q 'no AppContainer' ../error; then
		echo "sbx with --engine $engine did not refuse to run without an AppContainer (status $status)" >&2
		cat ../error >&2
		exit 1
	fi
done
wine ../sbx.exe clean
echo "ok  	sbx.exe refuses to run without an AppContainer"
