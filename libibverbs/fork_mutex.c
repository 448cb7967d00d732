// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The contended paths of struct verbs_mutex.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <unistd.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "fork_mutex.h"

bool verbs_thread_is_ours(clockid_t thread)
{
	struct timespec time;

	return !clock_gettime(thread, &time) || errno != EINVAL;
}

void verbs_mutex_wait(struct verbs_mutex *mutex)
{
	int saved_errno = errno;
	clockid_t owner;

	mutex->waiters++;
	do {
		while ((owner = mutex->owner) && verbs_thread_is_ours(owner))
			syscall(SYS_futex, &mutex->owner, FUTEX_WAIT_PRIVATE,
				owner, NULL);
	} while (!atomic_compare_exchange_strong(&mutex->owner, &owner,
						 verbs_thread()));
	mutex->waiters--;
	errno = saved_errno;
}

void verbs_mutex_wake(struct verbs_mutex *mutex)
{
	syscall(SYS_futex, &mutex->owner, FUTEX_WAKE_PRIVATE, 1);
}
