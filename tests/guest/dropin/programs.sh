#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: Debian's own programs run unchanged on our libraries
# Cases: rping ib_write_bw fi_pingpong
# Timeout: 180
set -euo pipefail

program=/usr/bin/$1
case $1 in
rping)
	server=(-s -a 192.0.2.1 -C 5 -V)
	client=(-c -a 192.0.2.1 -C 5 -V -v)
	proof='rdma-ping-4'
	;;
ib_write_bw)
	server=(-d rxe0 -R -n 20 -s 4096 -F)
	client=("${server[@]}" 192.0.2.1)
	proof='^ *4096  *20 '
	;;
fi_pingpong)
	server=(-p verbs -e msg -d rxe0 -I 5 -S 1024 -c)
	client=("${server[@]}" 192.0.2.1)
	proof='^1k  *5  *=5 '
	;;
esac

rdma link add rxe0 type rxe netdev net0
ldd "$program" >libraries
grep "$T_BUILD/lib/libibverbs.so.1" libraries
grep "$T_BUILD/lib/librdmacm.so.1" libraries

"$program" "${server[@]}" &
until rdma resource show cm_id | grep -q LISTEN || [ -n "$(ss -Hltn)" ]; do
	kill -0 $!
	sleep 0.2
done
"$program" "${client[@]}" | tee output
wait $!
grep -q "$proof" output
