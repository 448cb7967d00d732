#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: rdma_prefork's server replaces a killed worker, which leaves no
#   kernel object behind, and serves again when its device returns
# Needs: series
set -euo pipefail

options=(-w 2 -s 2)

# await COUNT PATTERN: until the server has printed that many such lines
await() {
	until [ "$(grep -c "$2" log)" -ge "$1" ]; do
		kill -0 "$server"
		sleep 0.1
	done
}

count_cqs() {
	rdma resource show cq | grep -vc 'comm \[' || true
}

: >log
rdma_prefork "${options[@]}" -d rxe0 server 192.0.2.1 >log &
server=$!
await 1 'waiting for rxe0'
rdma link add rxe0 type rxe netdev net0
await 2 'is on port'
rdma_prefork "${options[@]}" client 192.0.2.1
test "$(count_cqs)" -eq 2

read -r worker _ <<<"$(grep -l "^PPid:.$server\$" /proc/[0-9]*/status | cut -d/ -f3)"
kill -KILL "$worker"
await 3 'is on port'
test "$(count_cqs)" -eq 2
rdma_prefork "${options[@]}" client 192.0.2.1

rdma link delete rxe0
await 2 'waiting for rxe0'
rdma link add rxe0 type rxe netdev net0
await 5 'is on port'
rdma_prefork "${options[@]}" client 192.0.2.1
kill "$server"
