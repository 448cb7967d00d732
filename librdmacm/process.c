// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Which process this is, at no cost that a program could notice. */
#include <config.h>

#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "cma.h"
#include "process.h"

/*
 * libc keeps each thread's id, renews it in fork(), and builds the thread's CPU
 * clock from it in the kernel's format. Returns 0 if there is no such clock.
 */
static pid_t cached_tid(void)
{
	clockid_t clock;

	if (pthread_getcpuclockid(pthread_self(), &clock))
		return 0;
	return ~(clock >> 3);
}

/*
 * Like getpid(), but a process with one thread makes no system call, and any
 * other makes one for each thread.
 */
pid_t ucma_pid(void)
{
	static __thread pid_t known_tid, pid;
	pid_t tid = cached_tid();

	if (!tid)
		return getpid();
	if (tid != known_tid) {
		pid = ucma_single_threaded() ? tid : getpid();
		known_tid = tid;
	}
	return pid;
}
