/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * How rclose() knows the calls that are blocked on its socket.
 *
 * A call holds the socket from the moment that it has to wait until it returns,
 * or its thread is cancelled. A call that need not wait takes no hold, and
 * neither does one in a signal handler that has interrupted another.
 */
#ifndef RSOCKET_HOLD_H
#define RSOCKET_HOLD_H

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

#include <util/compiler.h>

#include "cma.h"

/* NULL unless the program has ThreadSanitizer */
void __tsan_init(void) __attribute__((weak));

/* How long rclose() waits for other threads, in seconds */
#define RS_CLOSE_WAIT 2

struct rs_holds {
	void *socket; /* contains this struct, and goes with its last reference */
	fastlock_t *sleep_lock;

	_Atomic(void *) sleeper; /* identifies the thread that has sleep_lock */
	_Atomic(int) count;
	_Atomic(int) refcnt; /* the open socket, and each hold */
	_Atomic(bool) closing;
	void (*close_later)(void *socket);
	sem_t released;
};

void rs_holds_init(struct rs_holds *holds, void *socket, fastlock_t *sleep_lock);
void rs_holds_put(struct rs_holds *holds);

/* Take a hold, if this thread has none, and end the one that it has here. */
__attribute__((cold)) void rs_hold(struct rs_holds *holds);
__attribute__((cold)) void rs_end_hold(struct rs_holds *holds);

/*
 * Call these around a sleep with sleep_lock held. If the thread never wakes, the
 * lock is released for it. rs_end_sleep() returns false if that has happened.
 */
void rs_begin_sleep(struct rs_holds *holds);
bool rs_end_sleep(struct rs_holds *holds);

/*
 * Call wake() and wait until the other threads' holds have ended. If one takes
 * too long, return false, and the last of them calls close_later().
 *
 * This thread's own call cannot return first, since rclose() then runs in a
 * signal handler. That call keeps the struct, and must use nothing else.
 */
bool rs_await_holds(struct rs_holds *holds, void (*wake)(void *socket),
		    void (*close_later)(void *socket));

/* For a new lock that a service thread takes too */
void rs_show_lock_to_tsan(fastlock_t *lock);

/* Take and release the lock that serialises the transfers in one direction. */
static inline void rs_begin_call(struct rs_holds *holds, fastlock_t *lock)
{
	if (unlikely(atomic_fetch_add(&lock->cnt, 1) > 0)) {
		rs_hold(holds);
		fastlock_wait(lock);
	}
}

static inline void rs_end_call(struct rs_holds *holds, fastlock_t *lock)
{
	fastlock_release(lock);
	if (unlikely(atomic_load(&holds->count)))
		rs_end_hold(holds);
}

#endif
