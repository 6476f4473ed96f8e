#!/bin/sh
# allow-once.sh PROGRAM: where AppArmor stops an sbx that is not installed, loads
# sbx's profile for that one path, until the next boot.
set -eu

program=$(realpath "$1")
here=$(dirname "$(realpath "$0")")

# Any other failure is for the first real run to explain.
"$program" probe --engine native --profile strict-proxied --workspace "$here" 2>&1 | grep -q sbx-run-bwrap || exit 0

echo "Loading an AppArmor profile that lets $program use user namespaces, until the next boot."
name=sbx-run-bwrap-$(printf %s "$program" | cksum | tr ' ' -)
# A byte that could mean something to AppArmor is matched by ?, its wildcard for one.
pattern=$(printf %s "$program" | LC_ALL=C tr -c 'A-Za-z0-9/._-' '?')
sed "s|^profile .* flags|profile $name $pattern flags|" "$here/apparmor/sbx-run-bwrap" | sudo apparmor_parser --replace --skip-cache
