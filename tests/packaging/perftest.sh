#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Debian's perftest and the installed tools, in a guest that has rxe0 and siw0.
set -euo pipefail

# What perftest's client says if nobody listens. Refused its second connection,
# it goes on to crash, on upstream's libraries too.
refused="Couldn't connect to|CM event bl blka 8|Function rdma_connect failed"
refused+="|REJECTED; error: 8|Connection refused"

# pair ADDRESS ARGUMENT...: the client can come before the server's first listen
# or, with -R, its second. That server is then of no use, so each try has its own.
pair() {
	local address=$1 try
	shift
	for try in {1..10}; do
		ib_write_bw -F -n 100 -s 4096 "$@" >/dev/null &
		sleep $((try * 2))
		! ib_write_bw -F -n 100 -s 4096 "$@" "$address" >/tmp/client 2>&1 || break
		cat /tmp/client
		grep -qE "$refused" /tmp/client
		[ "$try" -lt 10 ]
		kill -KILL $! || true
		wait
	done
	wait $!
	echo "ib_write_bw $*: $(grep -E '^ 4096 +100 ' /tmp/client)"
	grep -qE '^ 4096 +100 ' /tmp/client
}

# A driver file without its library makes every program warn.
[ -z "$(ibv_devices 2>&1 >/dev/null)" ] || { ibv_devices && exit 1; }
ibv_devinfo | grep -c PORT_ACTIVE | grep -qx 2
pair 192.0.2.1 -d rxe0 -x 1
pair 192.0.2.1 -d rxe0 -R
pair 198.51.100.1 -d siw0 -R
