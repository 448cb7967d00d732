#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the manual says which drivers disassociate in the guest's kernel,
#   as its source does
# Timeout: 600
set -euo pipefail

found=$(PYTHONPATH=$T_TOP/buildlib python3 -c \
	'from lifecycle.kernel import Kernel; k = Kernel(); print(k.release, k.source)')
kernel=$(cut -d. -f1,2 <<<"$found")
drivers=${found#* }/drivers/infiniband
# The latest kernel that the manual knows. A later one may add drivers.
latest=7.3

# at_most VERSION VERSION
at_most() {
	printf '%s\n' "$1" "$2" | sort -CV
}

able=$(grep -rl '\.disassociate_ucontext *=' "$drivers"/[hs]w | awk -F/ '{ print $(NF - 1) }')
rows=$(awk -F' *[|] *' '$3 ~ /^(stand-in|software)$/ { print $2, $7 }' \
	"$T_TOP/Documentation/providers.md")
test "$(wc -l <<<"$rows")" -eq 18

while read -r provider since; do
	echo "$provider: $since"
	if [ "$since" != no ] && at_most "$since" "$kernel"; then
		grep -qx "$provider" <<<"$able"
	elif at_most "$kernel" $latest && grep -qx "$provider" <<<"$able"; then
		exit 1
	fi
done <<<"$rows"
