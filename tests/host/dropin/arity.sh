#!/bin/bash
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: ibv_import_pd compiles with two arguments and with three, in C
#   and C++, and two-argument code binds to the released symbol alone; a
#   program's own macro of that name is kept
# Needs: series
# Topic: sharing
set -euo pipefail

cat >released.c <<'EOF'
#include <infiniband/verbs.h>

struct table {
	struct ibv_pd *(*ibv_import_pd)(struct ibv_context *, uint32_t);
};

struct ibv_pd *ibv_import_pd(struct ibv_context *context, uint32_t pd_handle);
__typeof__(&ibv_import_pd) pointer = ibv_import_pd;

#ifdef __cplusplus
template <int a, int b> uint32_t sum() { return a + b; }
#endif

struct ibv_pd *two(struct ibv_context *context, struct table *table)
{
	table->ibv_import_pd(context, 1);
#ifdef __cplusplus
	::ibv_import_pd(context, sum<1, 2>());
#endif
	return ibv_import_pd(context, 3);
}
EOF

cat >three.c <<'EOF'
#include <infiniband/verbs.h>

struct ibv_pd *three(struct ibv_context *context, int fd, struct ibv_pd *pd)
{
	return ibv_import_pd(context, fd, pd->handle);
}
EOF

cat >opt_out.c <<'EOF'
#define IBV_NO_IMPORT_PD_MACRO
#include <infiniband/verbs.h>

struct own {
	int (*ibv_import_pd)(int, int, int);
};

struct ibv_pd *opt_out(struct ibv_context *context, struct own *own)
{
	return ibv_import_pd_fd(context, own->ibv_import_pd(1, 2, 3), 0);
}
EOF

cat >loader.c <<'EOF'
#define ibv_import_pd (*my_pointer)
#include <infiniband/verbs.h>

struct ibv_pd *loader(struct ibv_context *context)
{
	return ibv_import_pd(context, 3);
}
EOF

cat >renamed.c <<'EOF'
#define ibv_import_pd my_import
#include <infiniband/verbs.h>

struct ibv_pd *renamed(struct ibv_context *context)
{
	return ibv_import_pd(context, 3);
}
EOF

# imports OBJECT: the import functions that it calls
imports() {
	nm -u "$1" | awk '/import/ { printf "%s", $2 }'
}

for compiler in gcc clang; do
	for flags in gnu89:0 c99:2 c2x:1 c++98:0 c++17:2; do
		language=c
		[[ $flags != c++* ]] || language=c++
		compile=("$compiler" -x "$language" -std="${flags%:*}" -O"${flags#*:}" -Wall -Wextra
			-Werror -Wno-unused-parameter -I"$T_BUILD/include" -c)
		echo "${compile[*]}"
		"${compile[@]}" released.c three.c opt_out.c loader.c renamed.c
		test "$(imports released.o)" = ibv_import_pd
		test "$(imports three.o)" = ibv_import_pd_fd
		test "$(imports opt_out.o)" = ibv_import_pd_fd
		test "$(imports renamed.o)" = my_import
	done
done
