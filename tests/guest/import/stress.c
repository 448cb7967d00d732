// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: threads of several processes import and deallocate at once,
 *   while processes are killed at any point, and the living lose nothing
 * Needs: series
 * Topic: sharing
 *
 * T_KILLS sets the number of kills.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "holder.h"

#define THREADS 3

static pthread_t threads[THREADS];
static atomic_bool stop;
static atomic_long rounds;

static void *churn(void *unused)
{
	static char buffer[8];

	while (!stop) {
		struct ibv_pd *pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd,
							  t_me.handle));
		struct ibv_mr *mr = T_CHECK(ibv_reg_mr(pd, buffer, 8, 0));
		struct ibv_mr *seen = T_CHECK(ibv_import_mr(pd, mr->handle));

		/* The handle still names this MR, and not a successor */
		T_EQUAL(seen->lkey, mr->lkey);
		ibv_unimport_mr(seen);
		T_OK(ibv_dereg_mr(mr));
		T_OK(ibv_dealloc_pd(pd));
		rounds++;
	}
	return NULL;
}

static long begin(long unused)
{
	int i;

	T_OK(t_import(0));
	t_make_objects(0);
	for (i = 0; i < THREADS; i++)
		T_OK(pthread_create(&threads[i], NULL, churn, NULL));
	while (rounds < THREADS)
		usleep(1000);
	return 0;
}

static long end(long unused)
{
	int i;

	stop = true;
	for (i = 0; i < THREADS; i++)
		T_OK(pthread_join(threads[i], NULL));
	t_destroy_objects(0);
	return t_dealloc(0) ?: t_close(0);
}

int main(int argc, char *argv[])
{
	struct t_agent survivor, victim;
	int i, left, kills = atoi(getenv("T_KILLS") ?: "12");

	t_seed();
	strcpy(t_me.device, t_plug("rxe", 0).name);
	t_export(0);
	survivor = t_agent_start();
	t_call(&survivor, begin, 0);
	for (i = 0; i < kills; i++) {
		victim = t_agent_start();
		t_call(&victim, begin, 0);
		usleep(random() % 20000);
		t_agent_kill(&victim);
	}
	T_OK(t_call(&survivor, end, 0));
	t_agent_stop(&survivor);
	T_OK(t_dealloc(0));

	/* A kill between a command and its ledger entry leaves that one MR */
	left = t_count_handles(t_me.fd, UVERBS_OBJECT_MR);
	printf("%d kills left %d MRs\n", kills, left);
	T_CHECK(left <= kills * THREADS);
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_QP), 0);
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_CQ), 0);
	T_EQUAL(t_pd_lives(), left > 0);
	return t_close(0);
}
