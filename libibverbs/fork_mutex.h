/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * A mutex that survives fork() with no fork handler.
 *
 * A handler that took our mutexes would deadlock with the program's own
 * handlers. So the mutex records its owner, and a child takes it over from a
 * thread that only the parent has. What it guards must therefore be valid after
 * each single store.
 */
#ifndef IB_FORK_MUTEX_H
#define IB_FORK_MUTEX_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

/* All zero is unlocked. */
struct verbs_mutex {
	_Atomic clockid_t owner;
	atomic_uint waiters;
};

/* A thread is known by its CPU clock, whose id takes no system call to get. */
static inline clockid_t verbs_thread(void)
{
	clockid_t clock;

	pthread_getcpuclockid(pthread_self(), &clock);
	return clock;
}

/* False if the thread has ended, or belongs to another process. */
bool verbs_thread_is_ours(clockid_t thread);

void verbs_mutex_wait(struct verbs_mutex *mutex);
void verbs_mutex_wake(struct verbs_mutex *mutex);

static inline void verbs_mutex_lock(struct verbs_mutex *mutex)
{
	clockid_t nobody = 0;

	if (!atomic_compare_exchange_strong(&mutex->owner, &nobody,
					    verbs_thread()))
		verbs_mutex_wait(mutex);
}

static inline void verbs_mutex_unlock(struct verbs_mutex *mutex)
{
	mutex->owner = 0;
	if (mutex->waiters)
		verbs_mutex_wake(mutex);
}

#endif
