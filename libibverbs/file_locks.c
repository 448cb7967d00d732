// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Byte-range locks that belong to an open file description.
 */
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64

#include <errno.h>
#include <time.h>
#include <unistd.h>
#include <sys/stat.h>

#include <ccan/minmax.h>

#include "file_locks.h"

/* The holder may be stopped, so no wait is endless */
#define PATIENCE_US 10000000
#define LONGEST_NAP_US 20000

static int lock_command(int fd, int command, short type,
			struct verbs_range range, struct flock *lock)
{
	*lock = (struct flock){
		.l_type = type,
		.l_whence = SEEK_SET,
		.l_start = range.start,
		.l_len = range.end - range.start,
	};
	return fcntl(fd, command, lock) ? errno : 0;
}

int verbs_lock(int fd, short type, struct verbs_range range)
{
	struct flock lock;

	return lock_command(fd, F_OFD_SETLK, type, range, &lock);
}

int verbs_lock_wait(int fd, short type, struct verbs_range range)
{
	unsigned int nap = 50, waited = 0;
	int ret;

	while ((ret = verbs_lock(fd, type, range)) == EAGAIN) {
		if (waited > PATIENCE_US)
			return ETIMEDOUT;
		usleep(nap);
		waited += nap;
		if (nap < LONGEST_NAP_US / 2)
			nap *= 2;
	}
	return ret;
}

bool verbs_lock_find(int fd, struct verbs_range *range)
{
	struct flock lock;

	if (range->start >= range->end ||
	    lock_command(fd, F_OFD_GETLK, F_WRLCK, *range, &lock) ||
	    lock.l_type == F_UNLCK)
		return false;

	if (lock.l_len)
		range->end = min_t(uint64_t, range->end,
				   lock.l_start + lock.l_len);
	range->start = max_t(uint64_t, range->start, lock.l_start);
	return true;
}

short verbs_lock_type(int fd, struct verbs_range range)
{
	struct flock lock;

	if (lock_command(fd, F_OFD_GETLK, F_WRLCK, range, &lock))
		return F_UNLCK;
	return lock.l_type;
}

bool verbs_lock_each(int fd, struct verbs_range range,
		     bool (*visit)(struct verbs_range lock, void *arg),
		     void *arg)
{
	struct verbs_range lock = range, below;

	while (verbs_lock_find(fd, &lock)) {
		below = (struct verbs_range){ range.start, lock.start };
		if (visit(lock, arg) || verbs_lock_each(fd, below, visit, arg))
			return true;
		range.start = lock.end;
		lock = range;
	}
	return false;
}

bool verbs_same_inode(int a, int b)
{
	struct stat file_a, file_b;

	return !fstat(a, &file_a) && !fstat(b, &file_b) &&
	       file_a.st_dev == file_b.st_dev && file_a.st_ino == file_b.st_ino;
}

/* A file cannot see its own locks. kcmp() would tell too, but is often denied. */
bool verbs_same_open_file(int a, int b)
{
	struct verbs_range byte = verbs_byte(VERBS_LOCK_SCRATCH + verbs_nonce());
	bool same;

	if (!verbs_same_inode(a, b) || verbs_lock(a, F_RDLCK, byte))
		return false;
	same = !verbs_is_locked(b, byte);
	verbs_lock(a, F_UNLCK, byte);
	return same;
}

uint32_t verbs_nonce(void)
{
	struct timespec now;
	uint64_t mix;

	clock_gettime(CLOCK_MONOTONIC, &now);
	mix = now.tv_sec * 1000000000ULL + now.tv_nsec + (uintptr_t)&now;
	return mix * 0x9e3779b97f4a7c15ULL >> 32;
}
