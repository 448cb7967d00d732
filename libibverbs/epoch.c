// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The page that the kernel zeroes in a forked child.
 */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>

#include "epoch.h"

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

struct epoch_page {
	atomic_uint epoch;
	/* All zero is unlocked, so no child inherits it in a locked state */
	pthread_mutex_t lock;
};

/* No page is larger. */
#define SPAN 65536

/* Not from mmap(), which ThreadSanitizer takes for a write to the lock */
static char room[2 * SPAN];
/* 0 until the kernel has been asked; then 1 if it wipes the page, or else -1 */
static atomic_int wiped;
static atomic_uint last_epoch;

static __attribute__((noinline)) void ask_to_wipe(struct epoch_page *page)
{
	int saved_errno = errno;

	atomic_store(&wiped, madvise(page, SPAN, MADV_WIPEONFORK) ? -1 : 1);
	errno = saved_errno;
}

static struct epoch_page *get_page(void)
{
	struct epoch_page *page = (void *)(((uintptr_t)room + SPAN) & -(uintptr_t)SPAN);

	if (!atomic_load(&wiped))
		ask_to_wipe(page);
	return page;
}

unsigned int verbs_epoch(void)
{
	struct epoch_page *page = get_page();
	unsigned int next, epoch = atomic_load(&page->epoch);

	if (epoch)
		return epoch;
	next = atomic_fetch_add(&last_epoch, 1) + 1;
	atomic_compare_exchange_strong(&page->epoch, &epoch, next);
	return atomic_load(&page->epoch);
}

atomic_uint *verbs_epoch_word(void)
{
	return &get_page()->epoch;
}

bool verbs_epoch_sees_forks(void)
{
	get_page();
	return atomic_load(&wiped) > 0;
}

void verbs_once_per_epoch(atomic_uint *stamp, void (*start)(void *arg),
			  void *arg)
{
	unsigned int epoch = verbs_epoch();

	if (atomic_load(stamp) == epoch)
		return;
	pthread_mutex_lock(&get_page()->lock);
	if (atomic_load(stamp) != epoch) {
		start(arg);
		atomic_store(stamp, epoch);
	}
	pthread_mutex_unlock(&get_page()->lock);
}

static void init_mutex(void *mutex)
{
	verbs_reset_mutex(mutex);
}

void verbs_mutex_lock(struct verbs_mutex *mutex)
{
	verbs_once_per_epoch(&mutex->epoch, init_mutex, &mutex->mutex);
	pthread_mutex_lock(&mutex->mutex);
}

void verbs_mutex_unlock(struct verbs_mutex *mutex)
{
	pthread_mutex_unlock(&mutex->mutex);
}
