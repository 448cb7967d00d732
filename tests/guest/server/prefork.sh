#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: rdma_prefork's server replaces a worker or an acceptor that ends,
#   survives a bad new binary and a rename, sleeps while it is idle, and serves
#   again when its device returns under another name
# Needs: series
# Timeout: 300
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

options=(-w 2 -s 2 -p 7000)

# add NAME: rxe's removal waits if that has "wait" in it
add() {
	if [ $device = rxe0 ]; then
		rdma link add "$1" type rxe netdev net0
	else
		plug
		rdma dev set $device name "$1"
	fi
}

# remove NAME
remove() {
	device=$1 unplug
}

# await COUNT PATTERN: until the server has printed that many such lines
await() {
	until [ "$(grep -c "$2" log)" -ge "$1" ]; do
		sleep 0.1
	done
}

# last_pid master|worker
last_pid() {
	sed -n "s/^$1[ 0-9]*: pid \([0-9]*\).*/\1/p" log | tail -n 1
}

acceptor_pid() {
	rdma resource show cm_id | sed -n 's/.* LISTEN .* pid \([0-9]*\) comm rdma_acceptor.*/\1/p'
}

count_cqs() {
	rdma resource show cq | grep -vc 'comm \[' || true
}

# check_asleep PID: its main thread comes to rest, and then does not wake
check_asleep() {
	local before
	for _ in 1 2 3 4 5 6 7 8 9 10; do
		before=$(grep ctxt_switches "/proc/$1/status")
		sleep 1.2
		[ "$before" != "$(grep ctxt_switches "/proc/$1/status")" ] || return 0
	done
	return 1
}

client() {
	rdma_prefork "${options[@]}" client $address
}

client_when_open() {
	until [ -n "$(acceptor_pid)" ]; do
		sleep 0.1
	done
	client
}

# fails_with PATTERN COMMAND...
fails_with() {
	if "${@:2}" >output 2>&1; then
		return 1
	fi
	grep "$1" output
}

: >log
ln -s "$(command -v rdma_prefork)" server
./server "${options[@]}" -d rxe-wait server $address >log 2>errors &
await 1 'waiting for rxe-wait'
check_asleep $!
kill -USR2 $!
await 1 'no upgrade now'
add rxe-wait
await 2 'is on port 7000'
client_when_open
test "$(count_cqs)" -eq 2

fails_with 'cannot listen' rdma_prefork "${options[@]}" -d rxe-wait server $address
fails_with 'rdma_acceptor: cannot listen' rdma_prefork "${options[@]}" -d rxe-wait server 0.0.0.0
fails_with 'restart it' env RDMA_PREFORK_ROLE=master \
	rdma_prefork "${options[@]}" -d rxe-wait server $address

rdma dev set rxe-wait name first-wait
kill -KILL "$(last_pid worker)"
await 3 'is on port'
test "$(count_cqs)" -eq 2

# Without descriptors, this worker exits at its next request.
workers=$(grep -c 'is on port' log)
prlimit --pid "$(last_pid worker)" --nofile=3
until grep -q 'failed' errors; do
	client || true
done
await $((workers + 1)) 'is on port'

kill -KILL "$(acceptor_pid)"
await 1 'acceptor has ended'
client_when_open
check_asleep "$(acceptor_pid)"

ln -sf /bin/false server
kill -USR2 $!
await 1 'did not take over'
client

# A new master that hangs is killed when its time is up.
rm server
printf '#!/bin/sh\necho "hanging $$"\nexec sleep 1000\n' >server
chmod +x server
kill -USR2 $!
await 1 hanging
# No worker starts meanwhile, so only the master can reclaim this one's CQ.
kill -KILL "$(last_pid worker)"
until [ "$(count_cqs)" -eq 1 ]; do
	test "$(grep -c 'did not take over' log)" -eq 1
	sleep 0.1
done
kill -ALRM $!
await 2 'did not take over'
await 5 'is on port'
while [ -e "/proc/$(sed -n 's/^hanging //p' log)" ]; do
	sleep 0.1
done

cp --remove-destination "$(command -v rdma_prefork)" server
kill -USR2 $!
wait $!
await 1 'has taken over'
test "$(readlink "/proc/$(last_pid master)/exe")" = "$PWD/server"
check_asleep "$(last_pid master)"

# On rxe, this returns only when every process of the server has closed the device.
remove first-wait
await 1 'freed all'
add second-wait
await 7 'is on port'
client_when_open

# The workers end with a master that is killed; the acceptor lets go by itself.
kill -KILL "$(last_pid master)"
remove second-wait

# This server leaves an acceptor that it did not start.
: >log
rdma_acceptor 0.0.0.0 7001 "$PWD/socket" <&- >&- 2>&- &
acceptor=$!
options=(-w 1 -s 1 -p 7001)
rdma_prefork "${options[@]}" -a "$PWD/socket" -d wanted server 0.0.0.0 >log &
await 1 'waiting for wanted'
add wanted
await 1 "is on the port of $PWD/socket"
test "$(readlink "/proc/$acceptor/fd/2")" = /dev/null
client
kill -TERM $!
wait $!
kill -TERM $acceptor
wait $acceptor

# The acceptor of a killed master does not hold the master's pipe open.
: >log
rdma_prefork "${options[@]}" -d wanted server 0.0.0.0 2>&1 | cat >log &
await 1 'is on port'
kill -KILL "$(last_pid master)"
wait $! || true
kill -TERM "$(acceptor_pid | head -n 1)"
