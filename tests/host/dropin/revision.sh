#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: a running program shows which revision it has loaded, also after
#   the libraries' files have gone
# Topic: fixes
set -euo pipefail

# conda links with --gc-sections, which drops what no exported function uses.
echo '{ local: *; };' >nothing.map
cc -shared -Wl,--gc-sections,--version-script=nothing.map -o collected.so \
	"$T_BUILD/upstream/libibverbs/CMakeFiles/ibverbs.dir/enum_strs.c.o"
grep -aq 'lifecycle revision' collected.so

if [ "$(id -u)" -ne 0 ]; then
	echo "only root may read another process's mapped files"
	exit 77
fi
cp -L "$T_BUILD"/lib/lib{ibverbs,rdmacm}.so.1 .
coproc env LD_LIBRARY_PATH="$PWD" LD_PRELOAD=librdmacm.so.1 cat
echo started >&"${COPROC[1]}"
read -r -u "${COPROC[0]}"
rm lib*.so.1

grep -ahos 'lifecycle revision [0-9]*' /proc/"$COPROC_PID"/map_files/* | sort -u >found
test "$(cat found)" = "lifecycle revision $(cat "$T_TOP/buildlib/revision")"
grep -als 'lifecycle revision' /proc/"$COPROC_PID"/map_files/* | xargs readlink | sort -u >files
test "$(wc -l <files)" -eq 2
