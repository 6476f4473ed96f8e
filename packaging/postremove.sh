#!/bin/sh
set -e
profile=/etc/apparmor.d/sbx-run-bwrap
if [ "$1" = remove ] && [ -e "$profile" ]; then
	apparmor_parser --remove "$profile" 2>/dev/null || true # It may never have been loaded.
	rm "$profile"
fi
