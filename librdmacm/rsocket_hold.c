// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#include <config.h>

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "rsocket_hold.h"

/* Added to count once rclose() has given up waiting */
#define CLOSE_LATER (1 << 30)

static __thread struct rs_holds *held;
/*
 * Its destructor notices a cancellation. A cleanup handler would stay on the
 * thread's list after a siglongjmp(), and crash its exit.
 */
static pthread_key_t held_key;
static bool have_held_key;

void rs_holds_init(struct rs_holds *holds, void *socket, fastlock_t *sleep_lock)
{
	holds->socket = socket;
	holds->sleep_lock = sleep_lock;
	atomic_store(&holds->refcnt, 1);
	sem_init(&holds->released, 0, 0);
}

void rs_holds_put(struct rs_holds *holds)
{
	if (atomic_fetch_sub(&holds->refcnt, 1) == 1)
		free(holds->socket);
}

void rs_begin_sleep(struct rs_holds *holds)
{
	atomic_store(&holds->sleeper, &held);
}

bool rs_end_sleep(struct rs_holds *holds)
{
	if (atomic_load(&holds->sleeper) != &held)
		return false;

	atomic_store(&holds->sleeper, NULL);
	return true;
}

static void release_sleep_lock(struct rs_holds *holds)
{
	if (rs_end_sleep(holds))
		fastlock_release(holds->sleep_lock);
}

void rs_end_hold(struct rs_holds *holds)
{
	if (held != holds)
		return;

	held = NULL;
	if (atomic_fetch_sub(&holds->count, 1) == CLOSE_LATER + 1)
		KEEP_ERRNO(holds->close_later(holds->socket));
	else if (atomic_load(&holds->closing))
		sem_post(&holds->released);
	rs_holds_put(holds);
}

static void end_cancelled_call(void *unused)
{
	if (!held)
		return;

	release_sleep_lock(held);
	rs_end_hold(held);
}

static void create_held_key(void)
{
	have_held_key = !pthread_key_create(&held_key, end_cancelled_call);
}

void rs_hold(struct rs_holds *holds)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, create_held_key);
	if (held || !have_held_key || pthread_setspecific(held_key, holds))
		return;

	atomic_fetch_add(&holds->refcnt, 1);
	atomic_fetch_add(&holds->count, 1);
	held = holds;
}

bool rs_await_holds(struct rs_holds *holds, void (*wake)(void *socket),
		    void (*close_later)(void *socket))
{
	struct timespec end = {};
	int own = held == holds;

	if (!atomic_load(&holds->count) || atomic_load(&holds->closing))
		return true;

	release_sleep_lock(holds);
	holds->close_later = close_later;
	atomic_store(&holds->closing, true);
	if (atomic_load(&holds->count) > own)
		wake(holds->socket);

	end.tv_sec = time(NULL) + RS_CLOSE_WAIT;
	while (atomic_load(&holds->count) > own &&
	       (!sem_timedwait(&holds->released, &end) || errno == EINTR))
		;

	if (atomic_fetch_add(&holds->count, CLOSE_LATER) > own)
		return false;
	atomic_fetch_sub(&holds->count, CLOSE_LATER);
	return true;
}

/*
 * ThreadSanitizer sees a library's semaphores, but not its atomics. A lock that
 * starts with one user and one post always goes through its semaphore.
 */
void rs_show_lock_to_tsan(fastlock_t *lock)
{
	if (!__tsan_init)
		return;
	atomic_store(&lock->cnt, 1);
	sem_post(&lock->sem);
}
