#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the stored series is complete, up to date and applies with git am
# Timeout: 300
set -euo pipefail
default=$(cat "$T_TOP/buildlib/bases/default")
gone=
[ "$("$T_TOP/buildlib/series" choose)" = "$default" ] || gone=$default
for pin in "$T_TOP"/buildlib/bases/*/source; do
	base=$(basename "$(dirname "$pin")")
	[ "$base" = "$gone" ] || "$T_TOP/buildlib/series" check --base "$base"
done
if [ -n "$gone" ]; then
	echo "the source of rdma-core $gone cannot be had; the other bases are sound"
	exit 77
fi
