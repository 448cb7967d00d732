/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef VERBS_CLEANUP_H
#define VERBS_CLEANUP_H

#include <pthread.h>

/*
 * pthread_cleanup_push() for a call that a signal handler may longjmp() out
 * of. glibc's longjmp() skips the handlers of that macro, but runs those of
 * its older form, which the LSB specifies. It finds them by their address on
 * the stack, so the caller must be no_sanitize_address.
 */
#ifdef __GLIBC__
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer,
			   void (*routine)(void *), void *arg);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

#define verbs_cleanup_push(routine, arg)                                       \
	struct _pthread_cleanup_buffer cleanup;                                \
	_pthread_cleanup_push(&cleanup, routine, arg)
#define verbs_cleanup_pop(execute) _pthread_cleanup_pop(&cleanup, execute)
#else
#define verbs_cleanup_push pthread_cleanup_push
#define verbs_cleanup_pop pthread_cleanup_pop
#endif

#endif
