#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: on every base, the exported fixes apply with git am, compile with
#   -Werror, and add no symbol
# Timeout: 1200
# Topic: fixes
set -euo pipefail

for pin in "$T_TOP"/buildlib/bases/*/source; do
	base=$(basename "$(dirname "$pin")")
	"$T_TOP/buildlib/series" export --base "$base" --topic fixes "$base/patches"
	"$T_TOP/buildlib/series" checkout --base "$base" --unpatched --tree "$base/src"
	git -C "$base/src" -c user.name=test -c user.email= am -q "$PWD/$base"/patches/*.patch
	if git -C "$base/src" diff --name-only base | grep '\.map\(\.in\)\?$'; then
		exit 1
	fi
	cmake -S "$base/src" -B "$base/out" -GNinja --log-level=WARNING -DENABLE_WERROR=1 \
		-DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-O0 -DNO_PYVERBS=1 -DNO_MAN_PAGES=1
	# The libraries and providers, which are all that the fixes touch
	ninja -C "$base/out" -t targets all | sed -n 's/^\(lib\/lib[^:]*\.so[^:]*\): C_.*/\1/p' |
		grep -v 'libibmad\|libibnetdisc\|libibacmp' >libraries
	grep -q librdmacm libraries
	xargs ninja -C "$base/out" <libraries | grep -v '^\[' || [ "${PIPESTATUS[0]}" = 0 ]
done
