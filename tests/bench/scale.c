// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * scale WHAT COUNT: sharing among many on rxe0. Each function below says what
 * it prints.
 * Needs: series
 */
#include <sys/resource.h>

#include "holder.h"

#define SAMPLES 301

static struct t_agent *workers;
static char buffer[64];

static double pd_cycle(struct ibv_context *context)
{
	double start, best = 1e9;
	int i;

	for (i = 0; i < 5; i++) {
		start = t_now();
		T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(context))));
		start = t_now() - start;
		best = start < best ? start : best;
	}
	return best;
}

/* The emulator's speed drifts, so the unit is a cycle on another device. */
static long print_bystanders_cycles(long unused)
{
	struct ibv_context *same = t_open("rxe0"), *other = t_open("siw0");
	int i;

	for (i = 0; i < SAMPLES; i++)
		printf("%.6f\n", pd_cycle(same) / pd_cycle(other));
	fflush(stdout);
	return ibv_close_device(same) ?: ibv_close_device(other);
}

static long open_device(long unused)
{
	t_me.context = t_open(t_me.device);
	return 0;
}

static long import(long unused)
{
	t_me.pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
	return 0;
}

static double call_all(long (*function)(long), int count, bool at_once)
{
	double start = t_now();
	int i;

	for (i = 0; i < count; i++) {
		t_send_call(&workers[i], function, 0);
		if (!at_once)
			T_OK(t_result(&workers[i]));
	}
	for (i = 0; at_once && i < count; i++)
		T_OK(t_result(&workers[i]));
	return t_now() - start;
}

static void start_workers(int count)
{
	int i;

	workers = T_CHECK(calloc(count, sizeof(*workers)));
	for (i = 0; i < count; i++)
		workers[i] = t_agent_start();
	call_all(open_device, count, true);
}

static void kill_workers(int count)
{
	while (count--)
		t_agent_kill(&workers[count]);
}

/* A non-sharer's PD cycles: alone, and then beside count PDs or importers. */
static void bystander(bool importers, int count)
{
	struct t_agent agent = t_agent_start();

	t_call(&agent, print_bystanders_cycles, 0);
	if (importers) {
		start_workers(count);
		call_all(import, count, true);
		call_all(t_make_objects, count, true);
	}
	while (!importers && count && count--)
		T_CHECK(ibv_alloc_pd(t_me.context));
	t_call(&agent, print_bystanders_cycles, 0);
	t_agent_kill(&agent);
	kill_workers(count);
}

static long import_and_work(long unused)
{
	return import(0) ?: !ibv_reg_mr(t_me.pd, buffer, sizeof(buffer), 0);
}

/* The seconds of count imports, and of their deallocs. */
static void herd(bool at_once, int count)
{
	start_workers(count);
	printf("%.6f\n", call_all(import, count, at_once));
	T_OK(t_dealloc(0));
	printf("%.6f\n", call_all(t_dealloc, count, at_once));
	T_CHECK(!t_pd_lives());
	kill_workers(count);
}

/* The seconds of count imports by workers that each have an object listed. */
static void working_herd(bool at_once, int count)
{
	start_workers(count);
	printf("%.6f\n", call_all(import_and_work, count, at_once));
	kill_workers(count);
}

/*
 * The seconds of count creates by importers that take turns, and of the import
 * that reclaims them. Contexts stand for the processes, to keep switches out.
 */
static void creates(int importers, int count)
{
	struct ibv_pd *pds[importers];
	double start;
	int i;

	for (i = 0; i < importers; i++) {
		T_OK(t_import(0));
		pds[i] = t_me.pd;
	}
	start = t_now();
	for (i = 0; i < count; i++)
		T_CHECK(ibv_reg_mr(pds[i % importers], buffer, sizeof(buffer), 0));
	printf("%.6f\n", t_now() - start);
	for (i = 0; i < importers; i++)
		T_OK(ibv_close_device(pds[i]->context));
	open_device(0);
	start = t_now();
	import(0);
	printf("%.6f\n", t_now() - start);
	t_check_objects(0);
}

int main(int argc, char *argv[])
{
	const char *what = argv[1];
	int count = atoi(argv[2]);

	T_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4096, 4096 }));
	strcpy(t_me.device, "rxe0");
	t_export(0);
	if (strstr(what, "beside"))
		bystander(strstr(what, "importers"), count);
	else if (strstr(what, "working"))
		working_herd(strstr(what, "at-once"), count);
	else if (strstr(what, "imports"))
		herd(strstr(what, "at-once"), count);
	else
		creates(strstr(what, "two") ? 2 : 1, count);
	return 0;
}
