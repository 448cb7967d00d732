#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: the example in ibv_lifecycle(3), as C and as C++, imports a PD on
#   our libraries, and the same binary still runs on the base's
# Needs: series unpatched
# Topic: server
# Timeout: 300
set -euo pipefail

base=$T_BUILD/unpatched

# variable BUILD LIBRARY
variable() {
	PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --variable=lifecycle "$2"
}

version=$(nm -D "$T_BUILD/lib/libibverbs.so" | sed -n 's/.* A LIFECYCLE_\([0-9]\)/\1/p' | sort -V | tail -n 1)
for library in libibverbs librdmacm; do
	test "$(variable "$T_BUILD" $library)" = "$version"
	test "$(variable "$base" $library)" = ""
done

# shellcheck disable=SC2016 # These are Markdown's backquotes.
sed -n '/^# EXAMPLE/,$ { /^```c/,/^```$/ { /^```/!p } }' \
	"$T_TREE/libibverbs/man/ibv_lifecycle.3.md" >program.c
cat >>program.c <<EOF
#include <stdio.h>

#if defined(IBV_LIFECYCLE_VERSION) && IBV_LIFECYCLE_VERSION != (${version%.*} << 8 | ${version#*.})
#error The macro and the symbol versions disagree
#endif

int main(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_pd *pd = ibv_alloc_pd(ibv_open_device(list[0]));

	if (try_import_pd(ibv_open_device(list[0]), pd->context->cmd_fd, pd->handle))
		puts("imported");
	else
		puts(errno == ENOSYS ? "absent" : "failed");
	return 0;
}
EOF

programs=()
for language in c c++; do
	for headers in "$T_BUILD" "$base"; do
		programs+=("$PWD/${#programs[@]}")
		gcc -x $language -D_GNU_SOURCE -Wall -Werror -I"$headers/include" program.c \
			-o "${programs[-1]}" -L"$headers/lib" -libverbs
	done
done

# shellcheck disable=SC2016 # The guest's shell expands these.
"$T_TOP/buildlib/guest" --build "$T_BUILD" sh -c \
	'for program; do $program && LD_LIBRARY_PATH=$0/lib $program; done' \
	"$base" "${programs[@]}" | tee output
test "$(xargs <output)" = "imported absent absent absent imported absent absent absent"
