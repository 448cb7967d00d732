/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* A wait that a signal handler ends, as no condition variable's is. */
#ifndef RSOCKET_FUTEX_H
#define RSOCKET_FUTEX_H

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Newer 32-bit architectures have only the call with a 64-bit time. */
#ifdef SYS_futex
#define RS_SYS_FUTEX SYS_futex
#define rs_futex_time_t __kernel_long_t
#else
#define RS_SYS_FUTEX SYS_futex_time64
#define rs_futex_time_t int64_t
#endif

/*
 * Sleeps while *word is value, and is a cancellation point. The kernel restarts
 * no wait that has a time-out after a handler, even with SA_RESTART.
 */
static inline int rs_futex_wait(uint32_t *word, uint32_t value, uint64_t us)
{
	rs_futex_time_t timeout[2] = { us / 1000000, us % 1000000 * 1000 };
	int ret, type;

	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
	ret = syscall(RS_SYS_FUTEX, word, FUTEX_WAIT_PRIVATE, value, timeout);
	pthread_setcanceltype(type, NULL);
	return ret;
}

static inline void rs_futex_wake(uint32_t *word)
{
	syscall(RS_SYS_FUTEX, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

#endif
