#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the stored series is complete, up to date and applies with git am
# Timeout: 300
set -euo pipefail
for pin in "$T_TOP"/buildlib/bases/*/source; do
	"$T_TOP/buildlib/series" check --base "$(basename "$(dirname "$pin")")"
done
