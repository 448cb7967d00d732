/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * How libibverbs and librdmacm tell a forked child from its parent.
 *
 * A fork handler that took our mutexes could deadlock with the program's own
 * handlers, and _Fork() and clone() run none. So the libraries keep one page
 * that the kernel zeroes in a child, and stamp their state with its number.
 */
#ifndef INFINIBAND_EPOCH_H
#define INFINIBAND_EPOCH_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/*
 * A number that is never 0, and differs from that of every ancestor. Only the
 * first call makes system calls.
 */
unsigned int verbs_epoch(void);

/* For a fast path: holds verbs_epoch(), or 0 until the process has called that. */
atomic_uint *verbs_epoch_word(void);

/* False before Linux 4.14, where a child has its parent's epoch. */
bool verbs_epoch_sees_forks(void);

/*
 * Call start(arg) once in each process, and then store verbs_epoch() in *stamp.
 * In a child *stamp is not 0, and start() must initialise anew the mutexes that
 * the parent's other threads may have held. start() must not call this function.
 */
void verbs_once_per_epoch(atomic_uint *stamp, void (*start)(void *arg),
			  void *arg);

/*
 * For start(). ThreadSanitizer does not see the stamp, so in a user's program it
 * would take pthread_mutex_init() to race with another thread's first lock.
 */
static inline void verbs_reset_mutex(pthread_mutex_t *mutex)
{
	*mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/*
 * A mutex that a child finds unlocked. What it guards must be valid after each
 * store, since another thread may fork at any moment. All zero is unlocked.
 */
struct verbs_mutex {
	atomic_uint epoch;
	pthread_mutex_t mutex;
};

void verbs_mutex_lock(struct verbs_mutex *mutex);
void verbs_mutex_unlock(struct verbs_mutex *mutex);

#endif
