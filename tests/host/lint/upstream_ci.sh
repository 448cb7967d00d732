#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the series builds as upstream's CI builds: with sparse, with its
#   stdatomic.h for old compilers, and with musl
# Cases: sparse stdatomic-shim musl
# Timeout: 1200
# Topic: fixes
set -euo pipefail
"$T_TOP/buildlib/compile-as" "$1" "$T_TREE" "$T_BUILD/compile/$1"
