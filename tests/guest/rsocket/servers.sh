#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: Debian's Redis and nginx serve under librspreload, and sleep both
#    beside an idle client and after their device is removed
# Cases: redis nginx
# Needs: tools
# Timeout: 300
set -euo pipefail
# shellcheck source=../../lib/device.sh
. "$T_TOP/tests/lib/device.sh"

port=7001
preload=(env "LD_LIBRARY_PATH=$T_BUILD/lib" "LD_PRELOAD=$T_BUILD/lib/librspreload.so")

if ! grep -q repoll_wait "$T_BUILD/lib/librdmacm.so.1"; then
	echo "this base's librspreload does not wrap epoll"
	exit 77
fi

# The server is a multi-call program, and its package would start a service.
start_redis() {
	ln -s "$(command -v redis-check-rdb)" redis-server
	"${preload[@]}" ./redis-server --bind "$address" --port $port --protected-mode no \
		--save '' --hz 1 >log 2>&1 &
}

ask_redis() {
	printf 'SET key %s\r\nGET key\r\n' "$(head -c 30000 page)"
}

# A worker could not use the listener that its master has made.
start_nginx() {
	cat >nginx.conf <<-CONF
		daemon off; master_process off; pid nginx.pid; events {}
		http {
			access_log off; sendfile on;
			client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
			uwsgi_temp_path .; scgi_temp_path .;
			server { listen $address:$port; root .; }
		}
	CONF
	"${preload[@]}" "$T_TOP/build/packages/usr/sbin/nginx" -p "$PWD" -c nginx.conf -e log &
}

ask_nginx() {
	printf 'GET /page HTTP/1.1\r\nHost: guest\r\n\r\n'
}

# await COMMAND...: for as long as the server lives
await() {
	until "$@"; do
		kill -0 "$server"
		sleep 0.2
	done
}

listens() {
	rdma resource show cm_id | grep LISTEN | grep -q "$address:$port"
}

answered() {
	[ "$(tr -d '\r' <answer | tail -n 1 | wc -c)" -ge "$1" ]
}

cpu_ticks() {
	awk '{ print $14 + $15 }' "/proc/$server/stat"
}

# A server that spins uses 300 ticks, and one that sleeps next to none.
sleeps() {
	local before
	before=$(cpu_ticks)
	sleep 3
	echo "$1: $(($(cpu_ticks) - before)) ticks, $(wc -l <log) lines of log"
	[ $(($(cpu_ticks) - before)) -lt 60 ] && [ "$(wc -l <log)" -lt 40 ]
}

cd "$(mktemp -d -p "$PWD")"
plug
head -c 750000 /dev/urandom | base64 -w 0 >page
size=$([ "$1" = redis ] && echo 30000 || echo 1000000)
"start_$1"
server=$!
trap 'cat log' ERR
await listens

mkfifo request
: >answer
"${preload[@]}" socat - "TCP4:$address:$port" <request >answer &
exec 3>request
"ask_$1" >&3
await answered "$size"
cmp -n "$size" page <(tail -n 1 answer)
sleeps "beside an idle client"

unplug
sleep 1
sleeps "after the removal"
kill "$server"
wait "$server"
