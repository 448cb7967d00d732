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

/* True for a signal too, or frequent ones would keep a child waiting for ever. */
static bool times_out(struct verbs_mutex *mutex, clockid_t owner)
{
	/* Not struct timespec, which may have 64-bit members on 32-bit machines */
	const long patience[2] = { 0, 100000000 };

	return syscall(SYS_futex, &mutex->owner, FUTEX_WAIT_PRIVATE, owner,
		       patience) && errno != EAGAIN;
}

/* The clock is read last, since a sandbox need not allow that system call. */
void verbs_mutex_wait(struct verbs_mutex *mutex)
{
	int saved_errno = errno;
	clockid_t owner;

	mutex->waiters++;
	do {
		while ((owner = mutex->owner) &&
		       (!times_out(mutex, owner) || verbs_thread_is_ours(owner)))
			;
	} while (!atomic_compare_exchange_strong(&mutex->owner, &owner,
						 verbs_thread()));
	mutex->waiters--;
	errno = saved_errno;
}

void verbs_mutex_wake(struct verbs_mutex *mutex)
{
	syscall(SYS_futex, &mutex->owner, FUTEX_WAKE_PRIVATE, 1);
}
