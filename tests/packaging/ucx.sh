#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# ucx.sh ENVIRONMENT: a conda environment's UCX moves data over rxe0, with that
# environment's libraries and no others.
set -euo pipefail
perftest=("$1/bin/ucx_perftest" -x rc_verbs -d rxe0:1)
cd "$(mktemp -d)"

LD_DEBUG=files LD_DEBUG_OUTPUT=loaded "${perftest[@]}" &
until grep -qs ':0000 0A ' /proc/net/tcp{,6}; do
	kill -0 $!
	sleep 1
done
"${perftest[@]}" 192.0.2.1 -t put_bw -D zcopy -s 1024 -w 1 -n 100 | tee client
wait $!
grep -q '^Final: *100 ' client
[ "$(cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts)" -ge 100 ]

for library in libibverbs.so librdmacm.so libmlx5.so librxe-; do
	path=$(sed -n "s,.*calling init: \(.*/${library}[^/]*\)$,\1,p" loaded.*)
	echo "UCX loaded $library from ${path:-nowhere}"
	[[ $path != *$'\n'* && $(realpath "$path") == "$(realpath "$1")"/lib/* ]]
done
