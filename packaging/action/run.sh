#!/usr/bin/env bash
# Turns the action's inputs into arguments of `sbx run`. No shell on the host reads them as code.
set -euo pipefail

if [[ $SBX_INPUT_RUN != *[![:space:]]* ]]; then
	echo "::error::The sbx action's run input is empty."
	exit 125
fi

flags=()

# each FLAG TEXT adds the flag for every line that is not blank.
each() {
	local line
	while IFS=$' \t' read -r line; do
		[ -z "$line" ] || flags+=("$1=$line")
	done <<<"${2//$'\r'/}"
}

each --allow "$SBX_INPUT_ALLOW"
each --profile "$SBX_INPUT_PROFILE"
each --engine "$SBX_INPUT_ENGINE"
each --env "$SBX_INPUT_ENV"
each --secret "$SBX_INPUT_SECRETS"
each --export "$SBX_INPUT_EXPORTS"
each --timeout "$SBX_INPUT_TIMEOUT"

exec sbx run "${flags[@]}" -- bash -eo pipefail -c -- "$SBX_INPUT_RUN"
