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

/* Stands in for the page where the kernel cannot wipe one */
static struct epoch_page unwiped;
static atomic_uintptr_t chosen_page;
static atomic_uint last_epoch;

static __attribute__((noinline)) struct epoch_page *map_page(void)
{
	int saved_errno = errno;
	struct epoch_page *page;
	uintptr_t none = 0;

	page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page != MAP_FAILED &&
	    (madvise(page, sizeof(*page), MADV_WIPEONFORK) ||
	     !atomic_compare_exchange_strong(&chosen_page, &none,
					     (uintptr_t)page)))
		munmap(page, sizeof(*page));
	none = 0;
	atomic_compare_exchange_strong(&chosen_page, &none, (uintptr_t)&unwiped);
	errno = saved_errno;
	return (struct epoch_page *)atomic_load(&chosen_page);
}

static struct epoch_page *get_page(void)
{
	return (struct epoch_page *)atomic_load(&chosen_page) ?: map_page();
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
	return get_page() != &unwiped;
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
	pthread_mutex_init(mutex, NULL);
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
