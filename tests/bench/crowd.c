// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * crowd COUNT: each call of sharing beside COUNT idle importers on rxe0. An
 * access() of the call's name comes before it, for strace to show.
 * Needs: series
 */
#include "holder.h"

static void announce(const char *name)
{
	T_EQUAL(access(name, F_OK), -1);
}

#define NAMED(name, call)                                                      \
	({                                                                     \
		announce("measured " name);                                    \
		typeof(call) result = (call);                                  \
		announce("measured nothing");                                  \
		result;                                                        \
	})

int main(int argc, char *argv[])
{
	int i, count = atoi(argv[1]);
	struct t_agent workers[count];
	struct ibv_mr *mr;

	strcpy(t_me.device, "rxe0");
	t_export(0);
	for (i = 0; i < count; i++) {
		workers[i] = t_agent_start();
		T_OK(t_call(&workers[i], t_import, 0));
		t_call(&workers[i], t_make_objects, 0);
	}

	t_me.context = t_open(t_me.device);
	t_me.pd = T_CHECK(NAMED("an import of a PD",
				ibv_import_pd(t_me.context, t_me.fd, t_me.handle)));
	t_make_objects(0);
	T_OK(NAMED("a persist", ibv_persist_mr(t_me.mr)));
	mr = T_CHECK(NAMED("an import of an MR", ibv_import_mr(t_me.pd, t_me.mr->handle)));
	T_OK(NAMED("a deregistration of that", ibv_dereg_mr(mr)));
	mr = T_CHECK(ibv_import_mr(t_me.pd, t_call(&workers[count - 1], t_mr_handle, 0)));
	T_OK(NAMED("one of the last importer's own MR", ibv_dereg_mr(mr)));
	while (count--)
		t_agent_kill(&workers[count]);
	return 0;
}
