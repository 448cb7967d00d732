/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef RSOCKET_THREAD_H
#define RSOCKET_THREAD_H

#include <pthread.h>
#include <signal.h>

/*
 * pthread_create() for a thread that takes none of the program's signals. Those
 * that the thread raises itself stay unblocked, or the kernel would kill the
 * process instead of running the program's crash or seccomp handler.
 */
static inline int rs_create_thread(pthread_t *thread, void *(*run)(void *),
				   void *arg)
{
	sigset_t mask;
	int ret;

	sigfillset(&mask);
	sigdelset(&mask, SIGBUS);
	sigdelset(&mask, SIGFPE);
	sigdelset(&mask, SIGILL);
	sigdelset(&mask, SIGSEGV);
	sigdelset(&mask, SIGSYS);
	sigdelset(&mask, SIGTRAP);

#if defined(PTHREAD_ATTR_NO_SIGMASK_NP) && !defined(__SANITIZE_ADDRESS__)
	/*
	 * glibc sets the mask anyway, so this way takes no more system calls.
	 * GCC 14's AddressSanitizer replaces it with the caller's.
	 */
	pthread_attr_t attr;

	ret = pthread_getattr_default_np(&attr);
	if (ret)
		return ret;
	ret = pthread_attr_setsigmask_np(&attr, &mask);
	if (!ret)
		ret = pthread_create(thread, &attr, run, arg);
	pthread_attr_destroy(&attr);
#else
	pthread_sigmask(SIG_SETMASK, &mask, &mask);
	ret = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
#endif
	return ret;
}

#endif
