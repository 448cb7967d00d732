// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the object record's mutex excludes threads, and a forked child
 *   takes it over from a thread that only the parent has
 * Needs: series
 * Topic: removal
 */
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

int main(void)
{
	contend(NULL);
	verbs_mutex_lock(&mutex);
	t_wait(t_spawn(contend, NULL));
	verbs_mutex_unlock(&mutex);
	return 0;
}
