// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the object record's mutex excludes threads, and a forked child
 *   takes it over from a thread that only the parent has
 * Needs: series
 * Topic: removal
 */
#include <time.h>

static int clock_reads;

#define clock_gettime(clock, time) (clock_reads++, clock_gettime(clock, time))
#undef _GNU_SOURCE
#include "libibverbs/fork_mutex.c"
#include "helpers.h"

#define THREADS 4
#define ROUNDS 50000

static struct verbs_mutex mutex;
static long count;

static void *add(void *unused)
{
	int i;

	for (i = 0; i < ROUNDS; i++) {
		verbs_mutex_lock(&mutex);
		count++;
		verbs_mutex_unlock(&mutex);
	}
	return NULL;
}

static void contend(void *unused)
{
	pthread_t threads[THREADS];
	int i;

	count = 0;
	for (i = 0; i < THREADS; i++)
		T_OK(pthread_create(&threads[i], NULL, add, NULL));
	for (i = 0; i < THREADS; i++)
		T_OK(pthread_join(threads[i], NULL));
	T_EQUAL(count, THREADS * ROUNDS);
}

static void *hold_briefly(void *unused)
{
	verbs_mutex_lock(&mutex);
	while (!mutex.waiters)
		sched_yield();
	usleep(1000);
	verbs_mutex_unlock(&mutex);
	return NULL;
}

/* A sandbox may forbid that call. One round of three must be short enough. */
static void short_waits_read_no_clock(void)
{
	pthread_t thread;
	int tries = 0;

	do {
		T_CHECK(tries++ < 3);
		clock_reads = 0;
		T_OK(pthread_create(&thread, NULL, hold_briefly, NULL));
		while (!mutex.owner)
			sched_yield();
		verbs_mutex_lock(&mutex);
		verbs_mutex_unlock(&mutex);
		T_OK(pthread_join(thread, NULL));
	} while (clock_reads);
}

int main(void)
{
	short_waits_read_no_clock();
	contend(NULL);
	verbs_mutex_lock(&mutex);
	t_wait(t_spawn(contend, NULL));
	verbs_mutex_unlock(&mutex);
	return 0;
}
