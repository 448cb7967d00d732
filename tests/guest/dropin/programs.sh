#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: Debian's own programs move data on the base's libraries and on
#   ours, and fare no worse on ours when the device is removed under them
# Cases: rping ib_write_bw fi_pingpong ucx_perftest mpirun qperf iperf3
# Needs: unpatched
# Timeout: 600
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

cd "$(mktemp -d)"
name=$1
if [ "$name" = iperf3 ] && [ "$BASE" = 56.1 ]; then
	echo "iperf3 moves no data on this base, so there is nothing to compare with"
	exit 77
fi
# Seconds after the removal until a program counts as hung. The short time is for
# a side whose hang cannot fail the test or excuse anything.
short_wait=3
long_wait=40

# commands BUILD brief|endless: sets server, client, and the proof in the
# client's output that a brief run moved its data
commands() {
	local count=20 limit
	[ "$2" = brief ] || count=100000000
	case $name in
	rping)
		server=(/usr/bin/rping -s -a "$address" -C "$count" -V)
		client=(/usr/bin/rping -c -a "$address" -C "$count" -V -v)
		proof='rdma-ping-19'
		;;
	ib_write_bw)
		limit=(-n "$count")
		[ "$2" = brief ] || limit=(-D 1000)
		server=(/usr/bin/ib_write_bw -d "$device" -R -s 4096 -F "${limit[@]}")
		client=("${server[@]}" "$address")
		proof='^ *4096  *20 '
		;;
	fi_pingpong)
		server=(/usr/bin/fi_pingpong -p verbs -e msg -d "$device" -I "$count" -S 1024 -c)
		client=("${server[@]}" "$address")
		proof='^1k  *20  *=20 '
		;;
	ucx_perftest)
		# A test of UCX's transport layer. Those of its protocol layer, such
		# as tag_bw, hang in the guest on the base too.
		server=(/usr/bin/ucx_perftest -x rc_verbs -d "$device:1")
		# Debian 13's expects to be started by mpirun, unless told otherwise.
		[[ $("${server[@]}" -h 2>&1) != *'enable MPI mode'* ]] || server+=(-P 0)
		client=("${server[@]}" "$address" -t put_bw -D zcopy -s 1024 -w 1 -n "$count")
		proof='^Final:  *20 '
		;;
	mpirun)
		# NetPIPE's integrity check, through libfabric, since Debian's openib
		# cannot connect over RoCE. The default CQ is too large for rxe.
		export FI_UNIVERSE_SIZE=2
		server=()
		client=(/usr/bin/mpirun --allow-run-as-root --oversubscribe -np 2
			--bind-to none --mca pml cm --mca mtl ofi --mca btl self
			--mca osc '^ucx' --mca mtl_ofi_provider_include verbs
			/usr/bin/NPopenmpi -i -l 1024 -u 1024 -p 0 -n "$count")
		proof='Integrity check passed'
		;;
	qperf)
		# The server runs until a client tells it to quit, so always "hangs".
		limit=(-t 1)
		[ "$2" = brief ] || limit=(-t 1000)
		server=(/usr/bin/qperf)
		# The server names its port before it listens, so must not be preempted.
		client=(chrt --idle 0 "${server[@]}" "$address" -cm1 -m 4096 "${limit[@]}"
			rc_bw quit)
		proof='bw  *=  *[1-9]'
		;;
	iperf3)
		server=(env "LD_PRELOAD=$1/lib/librspreload.so" /usr/bin/iperf3)
		client=("${server[@]}" -c "$address" -l 8K -n "$((count * 8))K")
		server+=(-s -1 -B "$address")
		proof=' 160 KBytes .* sender'
		;;
	esac
}

fail() {
	tail -n 20 ./*.log
	echo "$name: $*"
	exit 1
}

# Starting a program is slow in the guest, so the waits use builtins alone.
mkfifo silence
pause() {
	read -rt 0.1 <>silence || true
}

# sent COUNT: whether the device has sent that many packets since start
sent() {
	count_packets
	[ "$packets" -ge $((earlier + $1)) ]
}

listening() {
	local sockets
	case $name in
	fi_pingpong | ucx_perftest | qperf)
		mapfile sockets </proc/net/tcp
		mapfile -O ${#sockets[@]} sockets </proc/net/tcp6
		[[ ${sockets[*]} == *":0000 0A "* ]]
		;;
	*) [[ $(rdma resource show cm_id) == *LISTEN* ]] ;;
	esac
}

# start BUILD brief|endless: leaves the id of each side in pids
start() {
	commands "$@"
	pids=()
	count_packets
	earlier=$packets
	if [ ${#server[@]} -gt 0 ]; then
		LD_LIBRARY_PATH=$1/lib nice "${server[@]}" >server.log 2>&1 &
		pids[server]=$!
		until listening; do
			[ -d /proc/$! ] || fail "the server did not start on $1"
			pause
		done
	fi
	LD_LIBRARY_PATH=$1/lib nice "${client[@]}" >client.log 2>&1 &
	pids[client]=$!
}

# perftest's client can ask for its second connection before the server listens
# for that, on the base too. If so, this ends the server.
early=0
came_too_early() {
	[ "$name" = ib_write_bw ] && grep -q 'REJECTED; error: 8' client.log || return 1
	echo "The client came before the server's second listen"
	[ $((++early)) -le 5 ] || return 1
	kill -KILL "${pids[server]}" || true
	wait
}

# move_data BUILD
move_data() {
	local side
	start "$1" brief
	for side in client ${pids[server]:+server}; do
		if ! wait "${pids[$side]}"; then
			came_too_early || fail "the $side failed on $1"
			move_data "$1"
			return
		fi
	done
	grep "$proof" client.log || fail "no data was moved on $1"
	sent 20 || fail "the data did not go through $device on $1"
}

# check_libraries BUILD: two processes have QPs, and use that build and no
# other; leaves their ids in users
check_libraries() {
	local pid file qps libraries
	users=()
	qps=$(rdma resource show qp)
	while [[ $qps =~ \ pid\ ([0-9]+)(.*) ]]; do
		users[BASH_REMATCH[1]]=${BASH_REMATCH[1]}
		qps=${BASH_REMATCH[2]}
	done
	[ ${#users[@]} -eq 2 ] || fail "${#users[@]} processes have QPs on $1"
	for pid in "${users[@]}"; do
		libraries=$(grep -oE '/.*/lib(ibverbs|rdmacm|rspreload|rxe|mlx5)[-.].*' "/proc/$pid/maps")
		while read -r file; do
			[ "${file%/*}" -ef "$1/lib" ] || fail "$file is not from $1"
		done <<<"$libraries"
	done
}

# remove_device base|ours: adds to fates how each side takes the removal
remove_device() {
	local side fate status removed patience
	start "${builds[$1]}" endless
	until sent 300; do
		if [ ! -d "/proc/${pids[client]}" ]; then
			came_too_early || fail "the client ended early on $1"
			remove_device "$1"
			return
		fi
		pause
	done
	check_libraries "${builds[$1]}"
	# libfabric 1.17 uses a closed endpoint if a message arrives just before the
	# disconnect. A stopped rank takes that race away.
	[ "$name" != mpirun ] || kill -STOP "${users[-1]}"
	unplug
	removed=$SECONDS
	for side in "${!pids[@]}"; do
		patience=$long_wait
		if [[ ${fates[base $side]:-} == *hangs* || "$name $side" == "qperf server" ]]; then
			patience=$short_wait
		fi
		while [ -d "/proc/${pids[$side]}" ] && [ $SECONDS -le $((removed + patience)) ]; do
			pause
		done
		fate=hangs
		if [ ! -d "/proc/${pids[$side]}" ]; then
			status=0
			wait "${pids[$side]}" || status=$?
			case $status in
			13[2-69] | 159) fate=crashes ;;
			*) fate=exits ;;
			esac
		fi
		echo "After the removal, on $1, the $side $fate"
		fates[$1 $side]+=$fate
	done
	kill -KILL "${pids[@]}" "${users[@]}" || true
	wait
}

# Ours may crash or hang only where the base does that too.
no_worse() {
	local side fate
	for side in "${!pids[@]}"; do
		fate=${fates[ours $side]}
		[[ $fate == exits || ${fates[base $side]} == *$fate* ]] || return 1
	done
}

declare -A pids fates
declare -A builds=([base]=$T_BUILD/unpatched [ours]=$T_BUILD)
# The shell reports here each program that a signal has ended.
exec 2>shell.log

# Debian 13's iperf3 has threads, and crashes on the base. Ours must then exit.
if [[ $name == iperf3 && $(iperf3 -v) == *"POSIX threads"* ]]; then
	plug
	move_data "${builds[ours]}"
	remove_device ours
	[ "${fates[*]}" = "exits exits" ] || fail "it does not exit on ours"
	exit
fi

plug
move_data "${builds[base]}"
remove_device base
plug
move_data "${builds[ours]}"
remove_device ours

# A program's fate can depend on where the removal finds it.
for _ in 1 2 3; do
	! no_worse || exit 0
	plug
	remove_device base
done
no_worse || fail "it fares worse on ours"
