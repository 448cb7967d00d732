#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the table of guest/rdmacm/states has every function and inline
set -euo pipefail
cd "$T_TREE/librdmacm"

exported=$(grep -oP '^\s+\Krdma_\w+(?=;)' librdmacm.map | sort -u)
inlines=$(grep -hzoP 'static inline[^(;]*?\b\Krdma_\w+(?=\()' rdma_*.h | tr '\0' '\n')
rows=$(grep -P '^\s+TRY\(' "$T_TOP/tests/guest/rdmacm/states.c")
echo "$(wc -w <<<"$exported") functions, $(wc -w <<<"$inlines") inlines"

status=0
for name in $exported $inlines; do
	grep -q "\b$name(" <<<"$rows" || {
		echo "$name is not in the table"
		status=1
	}
done
exit $status
