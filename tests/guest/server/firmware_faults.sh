#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: on the real mlx5 driver, rdma_prefork serves again after each firmware
#   fault, unbind and PCI error under traffic, and leaks nothing; a rename drops no client
# Needs: series
# Timeout: 600
set -euo pipefail

options=(-w 1 -s 1)
address=198.18.0.1
ways=(fault unbind freeze)
cd "$(mktemp -d)"
trap 'tail -n 20 log errors' ERR
mkfifo silence

# await COUNT PATTERN FILE: until that many lines match
await() {
	until [ "$(grep -c "$2" "$3")" -ge "$1" ]; do
		[ -d "/proc/$master" ]
		read -rt 0.3 <>silence || true
	done
}

client() {
	rdma_prefork "${options[@]}" client $address
}

# One client after another, up to the first that fails or until the file "stop" exists
start_traffic() {
	: >served
	(until [ -e stop ]; do client || exit; done) >served 2>failure &
	traffic=$!
	await 1 verified served
}

serves() {
	local deadline=$((SECONDS + 60))
	until client >/dev/null 2>&1; do
		[ $SECONDS -lt $deadline ]
	done
}

# What firmware and the master hold. A worker keeps a pool of UARs for past clients.
holdings() {
	local descriptors=("/proc/$master/fd"/*)
	echo "$(grep -v '^commands\|^requests\|^uar' /proc/connectx | tr '\n' ' ')fds ${#descriptors[@]}"
}

# settles_at TEXT: a client's QPs take a moment to go
settles_at() {
	for _ in {1..30}; do
		[ "$(holdings)" != "$1" ] || return 0
		read -rt 0.5 <>silence || true
	done
	printf 'wanted: %s\nfound:  %s\n' "$1" "$(holdings)"
	return 1
}

connectx plug
# Linux 6.12's driver makes a QP of its own at the first registration.
[[ $(ibv_rc_pingpong -d mlx5_0 -g 0 127.0.0.1 2>&1 || true) == *"Couldn't connect"* ]]
idle=$(grep -v '^commands\|^requests' /proc/connectx)
rdma_prefork "${options[@]}" -d mlx5_0 server $address >log 2>errors &
master=$!
await 1 'is on port' log
serves
until [[ $(rdma resource show qp) != *rdma_prefork* ]]; do :; done
serving=$(holdings)
echo "$serving"

start_traffic
rdma dev set mlx5_0 name renamed
await $(($(wc -l <served) + 2)) verified served
touch stop
wait $traffic
rm stop

for ((round = 1; round <= ${T_REMOVALS:-3}; round++)); do
	way=${ways[(round - 1) % ${#ways[@]}]}
	start_traffic
	connectx "$way"
	await $round 'freed all' log
	# The client fails, but must not hang.
	touch stop
	wait $traffic || true
	rm stop
	connectx plug
	serves
	settles_at "$serving"
	echo "$round: serves again after $way"
done

kill -TERM $master
wait $master
diff <(echo "$idle") <(grep -v '^commands\|^requests' /proc/connectx)
grep -x 'faults 0' /proc/connectx
