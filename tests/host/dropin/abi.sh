#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: no released symbol or type differs from the unpatched base's
# Needs: unpatched
# Timeout: 600
set -euo pipefail

base=$T_BUILD/unpatched

# symbols LIBRARY: those that it defines, with their versions
symbols() {
	nm -D --defined-only --with-symbol-versions "$1" | awk '$2 != "A" { print $3 }' | sort
}

# The headers of programs and of providers; the rest is each library's own.
mkdir old new
cp -rL "$base/include/"{infiniband,rdma} old/
cp -rL "$T_BUILD/include/"{infiniband,rdma} new/

count=0
for old in "$base"/lib/*.so.*.*; do
	new=$T_BUILD/lib/${old##*/}
	echo "${old##*/}"
	abidiff --no-added-syms --headers-dir1 old --headers-dir2 new \
		--drop-private-types "$old" "$new"
	if comm -3 <(symbols "$old") <(symbols "$new") |
		grep -Ev '^	.*@@LIFECYCLE(_1.[012]|INTERNAL_1.0)$'; then
		echo "these symbols were removed, or added outside our nodes" >&2
		exit 1
	fi
	count=$((count + 1))
done
test "$count" -ge 8
symbols "$T_BUILD/lib/librdmacm.so.1" | grep -x 'rdma_init_qp_attr@@RDMACM_1.2'

# LIFECYCLE_1.0 is released, so it neither gains nor loses a public symbol.
for library in ibverbs rdmacm; do
	symbols "$T_BUILD/lib/lib$library.so.1" | sed -n 's/@@LIFECYCLE_1.0$//p'
done | LC_ALL=C sort | diff - <(printf '%s\n' ibv_import_pd_fd ibv_is_pd_import_supported \
	rdma_move_qp)
