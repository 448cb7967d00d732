/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * Counts what providers hold outside the heap, where AddressSanitizer does not
 * look, by standing in for the calls that take and release it. That would reach
 * every test from tests/lib, so a test that wants it includes this file.
 */
#ifndef T_LEDGER_H
#define T_LEDGER_H

#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "objects.h"

#define PAGES(size) (((size) + 4095) / 4096)

static struct ledger {
	long mapped_pages;
	long dontfork_pages;
	long destroyed_locks;
} ledger;

/* When positive, counts mappings of a device down; the last one fails. */
static int mmap_fuse;

#ifdef SYS_mmap2
#define MMAP_SYSCALL SYS_mmap2
#define MMAP_UNIT 4096
#else
#define MMAP_SYSCALL SYS_mmap
#define MMAP_UNIT 1
#endif

void *mmap(void *address, size_t size, int protection, int flags, int fd,
	   off_t offset)
{
	if (fd >= 0 && mmap_fuse > 0 && !--mmap_fuse) {
		errno = EIO;
		return MAP_FAILED;
	}
	address = (void *)syscall(MMAP_SYSCALL, address, size, protection, flags, fd,
				  (long)(offset / MMAP_UNIT));
	if (address != MAP_FAILED) {
		ASAN_UNPOISON_MEMORY_REGION(address, PAGES(size) * 4096);
		ledger.mapped_pages += PAGES(size);
	}
	return address;
}

int munmap(void *address, size_t size)
{
	int ret = syscall(SYS_munmap, address, size);

	if (!ret && address)
		ledger.mapped_pages -= PAGES(size);
	return ret;
}

/* The real ones do nothing on this kernel, which copies pinned pages on fork. */
int ibv_dontfork_range(void *base, size_t size)
{
	ledger.dontfork_pages += base ? PAGES(size) : 0;
	return 0;
}

int ibv_dofork_range(void *base, size_t size)
{
	ledger.dontfork_pages -= base ? PAGES(size) : 0;
	return 0;
}

int pthread_spin_destroy(pthread_spinlock_t *lock)
{
	ledger.destroyed_locks++;
	return 0;
}

static inline void check_ledger(struct ledger before)
{
	T_EQUAL(ledger.mapped_pages, before.mapped_pages);
	T_EQUAL(ledger.dontfork_pages, before.dontfork_pages);
}

static inline struct t_usage open_ledger(void)
{
	ledger = (struct ledger){};
	return t_usage();
}

/* Lets libibverbs drop the removed device, and requires that all is released. */
static inline void check_nothing_left(struct t_usage before)
{
	ibv_free_device_list(T_CHECK(ibv_get_device_list(NULL)));
	check_ledger((struct ledger){});
	T_EQUAL(t_standin_count("all"), 0);
	T_EQUAL(t_pinned_kib(), 0);
	t_check_usage(before);
}

#endif
