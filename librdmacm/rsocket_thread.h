/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef RSOCKET_THREAD_H
#define RSOCKET_THREAD_H

#include <pthread.h>
#include <signal.h>

/*
 * Start a thread that takes none of the program's signals. Those that it raises
 * itself stay unblocked, or the kernel would kill the process instead of
 * running the program's crash or seccomp handler.
 */
static inline int rs_create_thread(pthread_t *thread, void *(*run)(void *), void *arg)
{
	sigset_t mask, old_mask;
	int ret;

	sigfillset(&mask);
	sigdelset(&mask, SIGBUS);
	sigdelset(&mask, SIGFPE);
	sigdelset(&mask, SIGILL);
	sigdelset(&mask, SIGSEGV);
	sigdelset(&mask, SIGSYS);
	sigdelset(&mask, SIGTRAP);

	pthread_sigmask(SIG_SETMASK, &mask, &old_mask);
	ret = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
	return ret;
}

#endif
