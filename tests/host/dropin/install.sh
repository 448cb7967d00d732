#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: a plain cmake install stays in its prefix, builds no tests, and runs
#   with no library path; so does a copy of rdma_prefork, linked through pkg-config
# Needs: series
# Timeout: 900
set -euo pipefail

# CMake has rules of its own for /opt. Only the guest gets this folder.
prefix=/opt/lifecycle-test
staged=$PWD/stage$prefix
cmake -S "$T_TOP" -B build -DBASE="$BASE" -DCMAKE_INSTALL_PREFIX=$prefix \
	-DCMAKE_INSTALL_LIBDIR=lib -DNO_PYVERBS=1 -DNO_MAN_PAGES=1 -DCMAKE_BUILD_TYPE=None >log
cmake --build build -j2 >>log
DESTDIR=$PWD/stage cmake --install build >>log
if find stage -mindepth 1 ! -path stage/opt ! -path "stage$prefix" ! -path "stage$prefix/*" |
	sed 's/^stage/outside the prefix: /' | grep .; then
	exit 1
fi
test ! -e build/tests
rm -r build
test -s "$staged"/share/doc/*/rdma_acceptor.service

while read -r file; do
	dynamic=$(readelf -d "$file" 2>/dev/null) || continue
	if [[ $dynamic == *NEEDED* && $dynamic != *"path: [$prefix/lib]"* ]]; then
		echo "$file does not look for its libraries in the prefix"
		exit 1
	fi
done < <(find "$staged" -type f \( -name '*.so*' -o -perm -u+x \))

mkdir copy
cp "$T_TOP"/librdmacm/examples/prefork* copy/
read -ra flags < <(PKG_CONFIG_PATH=$staged/lib/pkgconfig pkg-config --cflags --libs librdmacm libibverbs)
# The folders to compile with are the staged ones; the one to run with is not.
flags=("${flags[@]/#-I$prefix/-I$staged}")
cc -Wall -Werror copy/*.c -o prefork "${flags[@]/#-L$prefix/-L$staged}"

# The demo runs the copy as its server.
"$T_TOP/buildlib/guest" --build "$T_BUILD" env -u LD_LIBRARY_PATH -u RDMAV_DRIVERS bash -ec "
	PATH=$prefix/bin:\$PATH
	mkdir -p /opt
	ln -sT '$staged' $prefix
	ldd '$PWD/prefork' | grep $prefix/lib/libibverbs.so.1
	LD_DEBUG=files $prefix/bin/ibv_devinfo 2>&1 | grep 'calling init: $prefix/lib/libibverbs/librxe'
	exec -a '$PWD/prefork' $prefix/bin/rdma_prefork -w 2 -s 2 -d rxe0 demo 192.0.2.1"
