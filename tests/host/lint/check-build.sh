#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: upstream's check-build, on a static build made with -Werror
# Needs: static
# Timeout: 600
set -euo pipefail

# A stable release's ABI/ folder holds dumps for upstream's own toolchain;
# host/dropin/abi compares against the unpatched build instead.
mkdir src
ln -s "$T_TREE/CMakeLists.txt" "$T_TREE/providers" src/
# It imports pipes, which Python 3.13 has dropped, for quote() alone.
echo 'from shlex import quote' >pipes.py
PYTHONPATH=$PWD /usr/bin/python3 "$T_TREE/buildlib/check-build" --src src --build "$T_BUILD/static"
