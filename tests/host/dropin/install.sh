#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: after a plain cmake build and install, a program outside the
#   checkout links through pkg-config and runs; a copy of rdma_prefork is that program
# Needs: series
# Timeout: 900
set -euo pipefail

prefix=$PWD/prefix
cmake -S "$T_TOP" -B build -DBASE="$BASE" -DCMAKE_INSTALL_PREFIX="$prefix" \
	-DCMAKE_INSTALL_LIBDIR=lib -DNO_PYVERBS=1 -DNO_MAN_PAGES=1 \
	-DCMAKE_INSTALL_RPATH="$prefix/lib" -DCMAKE_BUILD_TYPE=None >log
cmake --build build -j2 >>log
# Staged first, so that a file outside the prefix cannot reach the host.
DESTDIR=$PWD/stage cmake --install build >>log
mv "stage$prefix" "$prefix"
if find stage ! -type d | sed 's/^stage/outside the prefix: /' | grep .; then
	exit 1
fi
(cd build && ctest -N | grep 'Total Tests: 2')
rm -r build

mkdir copy
cp "$T_TOP"/librdmacm/examples/prefork* copy/
read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs librdmacm libibverbs)
cc -Wall -Werror copy/*.c -o prefork "${flags[@]}" -Wl,-rpath,"$prefix/lib"

unset LD_LIBRARY_PATH RDMAV_DRIVERS
ldd prefork | grep "$prefix/lib/libibverbs.so.1"
test -s "$prefix"/share/doc/*/rdma_acceptor.service
# The demo runs the copy as its server.
"$T_TOP/buildlib/guest" --build "$T_BUILD" env -u LD_LIBRARY_PATH -u RDMAV_DRIVERS \
	bash -c "exec -a '$PWD/prefork' '$prefix/bin/rdma_prefork' -w 2 -s 2 -d rxe0 demo 192.0.2.1"
