// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * scale DEVICE importers|objects COUNT: with that many there already, prints
 * the seconds of further imports, or of further creates by an importer.
 * Needs: series
 */
#include "holder.h"

#define IMPORTS 15
#define CREATES 100

static uint32_t masters_mr;

/* As a server's worker has it: the PD, the MR, and a CQ, a QP and an MR. */
static long become_worker(long timed)
{
	double start;

	t_me.context = t_open(t_me.device);
	start = t_now();
	t_me.pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
	if (timed)
		printf("%.9f\n", t_now() - start);
	T_CHECK(ibv_import_mr(t_me.pd, masters_mr));
	return t_make_objects(0);
}

static void importers(int count)
{
	struct t_agent agent, workers[count];
	int i;

	for (i = 0; i < count + IMPORTS; i++) {
		agent = t_agent_start();
		t_call(&agent, become_worker, i >= count);
		if (i < count) {
			workers[i] = agent;
			continue;
		}
		t_call(&agent, t_destroy_objects, 0);
		T_OK(t_call(&agent, t_dealloc, 0));
		T_OK(t_call(&agent, t_close, 0));
		t_agent_stop(&agent);
	}
	for (i = 0; i < count; i++)
		t_agent_kill(&workers[i]);
}

static long objects(long count)
{
	static char buffer[64];
	double start;
	int i;

	become_worker(false);
	for (i = 0; i < count + CREATES; i++) {
		start = t_now();
		T_CHECK(ibv_reg_mr(t_me.pd, buffer, sizeof(buffer), 0));
		if (i >= count)
			printf("%.9f\n", t_now() - start);
	}
	return 0;
}

int main(int argc, char *argv[])
{
	struct t_agent agent;

	strcpy(t_me.device, argv[1]);
	t_export(0);
	t_make_objects(0);
	masters_mr = t_me.mr->handle;
	if (!strcmp(argv[2], "importers")) {
		importers(atoi(argv[3]));
	} else {
		agent = t_agent_start();
		t_call(&agent, objects, atoi(argv[3]));
		t_agent_kill(&agent);
	}
	return 0;
}
