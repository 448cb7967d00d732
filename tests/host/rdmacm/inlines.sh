#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the inlines compile cleanly, need no new symbol and add at most
#    10 instructions to a successful call
set -euo pipefail
calls=$T_TOP/tests/host/rdmacm/inline_calls.h
headers=$T_BUILD/upstream/include
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p base/rdma ours
git -C "$T_TREE" show base:librdmacm/rdma_verbs.h >base/rdma/rdma_verbs.h

for compiler in "gcc -x c" "g++ -x c++" "clang -x c" "clang++ -x c++"; do
	for asserts in -UNDEBUG -DNDEBUG; do
		$compiler $asserts -O2 -Wall -Wextra -Wshadow -Werror \
			-I"$headers" -c "$calls" -o /dev/null
	done
done

# symbols SIDE
symbols() {
	gcc -x c -O0 -I"$1" -I"$headers" -c "$calls" -o "$1.o"
	nm --undefined-only --format=just-symbols "$1.o" | sort
}
if comm -13 <(symbols base) <(symbols ours) | grep .; then
	echo "the base's header does not need these"
	exit 1
fi

# costs SIDE FLAG: each function with the instructions of one call
costs() {
	gcc -x c -O2 "$2" -DWITH_MAIN -I"$1" -I"$headers" "$calls" -o "$1/calls"
	valgrind -q --tool=callgrind --callgrind-out-file="$1/out" "$1/calls"
	callgrind_annotate --inclusive=yes --threshold=100 "$1/out" |
		sed -nE 's/^ *([0-9]+) .*:once_(\w+) .*/\2 \1/p' | sort
}
for asserts in -UNDEBUG -DNDEBUG; do
	echo "With $asserts: inline, base, ours"
	costs base $asserts >base.costs
	costs ours $asserts >ours.costs
	join base.costs ours.costs |
		awk -v calls="$(grep -c '^CALL(' "$calls")" \
			'{ print } $3 > $2 + 10 { over = 1 } END { exit over || NR != calls }'
done
