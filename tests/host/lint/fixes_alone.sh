#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the exported fixes apply with git am, compile with -Werror, and
#   add no symbol
# Timeout: 1200
# Topic: fixes
set -euo pipefail

"$T_TOP/buildlib/series" export --topic fixes patches
"$T_TOP/buildlib/series" checkout --unpatched --tree src
git -C src -c user.name=test -c user.email= am -q "$PWD"/patches/*.patch
if git -C src diff --name-only base | grep '\.map\(\.in\)\?$'; then
	exit 1
fi
"$T_TOP/buildlib/compile-as" plain src "$T_BUILD/compile/fixes"
