#!/usr/bin/env bash
# Builds the action's own checkout, puts sbx on the job's PATH, and gives the
# native engine what it lacks on this runner.
set -euo pipefail

if [ "$RUNNER_OS" != Linux ]; then
	echo "::error::The sbx action needs a Linux runner. Elsewhere, install sbx and call it in a run step."
	exit 125
fi

cd "$GITHUB_ACTION_PATH"
dir=$RUNNER_TEMP/_sbx-run/$(pwd | cksum | tr ' ' -)

# Once in a job: by the second use a sandbox may have written to the job's Go caches.
if [ ! -e "$dir/sbx" ]; then
	# The job's settings are for its own Go code.
	env -u GOOS -u GOARCH GOWORK=off GOTOOLCHAIN=auto CGO_ENABLED=0 go build -mod=readonly -buildvcs=false -tags urfave_cli_no_docs -ldflags='-s -w' -o "$dir/sbx" .
fi
echo "$dir" >>"$GITHUB_PATH"

case $SBX_INPUT_ENGINE in docker | podman) exit ;; esac

if ! command -v bwrap >/dev/null; then
	sudo apt-get update -qq
	sudo DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends bubblewrap
fi
sh packaging/allow-once.sh "$dir/sbx"
