#!/bin/sh
# An AppArmor older than 4 fails on this profile, and has no need of it.
set -e
if [ "$1" = configure ] && [ -e /etc/apparmor.d/abi/4.0 ]; then
	install -m 644 "${SBX_APPARMOR_PROFILE:-/usr/share/sbx-run/apparmor/sbx-run-bwrap}" /etc/apparmor.d/
	if aa-enabled --quiet 2>/dev/null; then
		apparmor_parser --replace /etc/apparmor.d/sbx-run-bwrap ||
			echo "sbx-run: the AppArmor profile was not loaded; \`sbx probe\` shows whether sbx needs it" >&2
	fi
fi
