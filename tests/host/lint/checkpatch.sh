#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the kernel's checkpatch on the exported series and on the C tests
# Timeout: 600
set -euo pipefail

# Always the same checkpatch, whichever kernel the guest has.
checkpatch=$(PYTHONPATH=$T_TOP/buildlib python3 -c \
	'from lifecycle.kernel import Kernel; print(Kernel("6.1").source)')/scripts/checkpatch.pl

# Upstream's exceptions, then ours: commit ids need upstream's history, and
# user space has neither strscpy(), the kernel's attribute macros nor its rule
# for ENOSYS.
ignore=PREFER_KERNEL_TYPES,FILE_PATH_CHANGES,EXECUTE_PERMISSIONS,USE_NEGATIVE_ERRNO,CONST_STRUCT
ignore+=,UNKNOWN_COMMIT_ID,STRLCPY,PREFER_DEFINED_ATTRIBUTE_MACRO,ENOSYS

check() {
	xargs -r -n 8 -P 2 perl "$checkpatch" --no-tree --show-types --quiet --no-summary "$@"
}

"$T_TOP/buildlib/series" export series
find series -name '*.patch' | check --ignore "$ignore"
# Tests share flags with signal handlers, check with macros and build argv lists.
find "$T_TOP/tests" -name '*.[ch]' |
	check --file --ignore "$ignore,VOLATILE,MACRO_WITH_FLOW_CONTROL,STATIC_CONST_CHAR_ARRAY"
