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

#define PATIENCE_US 10000000
#define FIRST_NAP_US 500
/* Long, so that hundreds of waiters leave the holder some CPU */
#define LONGEST_NAP_US (FIRST_NAP_US << 9)

/* Returns the type that the kernel leaves in the lock, or -1. */
static int lock_command(int fd, int command, short type,
			struct verbs_range *range)
{
	struct flock lock = {
		.l_type = type,
		.l_whence = SEEK_SET,
		.l_start = range->start,
		.l_len = range->end - range->start,
	};

	/* To the kernel, a length of 0 means the rest of the file */
	if (range->start >= range->end)
		return F_UNLCK;
	if (fcntl(fd, command, &lock))
		return -1;
	if (lock.l_len)
		range->end = min_t(uint64_t, range->end,
				   lock.l_start + lock.l_len);
	range->start = max_t(uint64_t, range->start, lock.l_start);
	return lock.l_type;
}

int verbs_lock(int fd, short type, struct verbs_range range)
{
	return lock_command(fd, F_OFD_SETLK, type, &range) < 0 ? errno : 0;
}

/* F_GETLK asks for the process, so it sees the locks of fd's open file too. */
int verbs_find_lock(int fd, struct verbs_range *range)
{
	return lock_command(fd, F_GETLK, F_WRLCK, range);
}

int verbs_first_lock(int fd, struct verbs_range *range)
{
	struct verbs_range below = *range;
	int type = F_UNLCK, found;

	while ((found = verbs_find_lock(fd, &below)) != F_UNLCK) {
		if (found < 0)
			return -1;
		type = found;
		range->end = below.end;
		below = (struct verbs_range){ range->start, below.start };
	}
	if (type != F_UNLCK)
		range->start = below.end;
	return type;
}

bool verbs_is_locked(int fd, struct verbs_range range)
{
	return verbs_find_lock(fd, &range) != F_UNLCK;
}

bool verbs_others_lock(int fd, struct verbs_range range)
{
	return lock_command(fd, F_OFD_GETLK, F_WRLCK, &range) != F_UNLCK;
}

int verbs_lock_wait(int fd, bool by_process, short type,
		    struct verbs_range range)
{
	unsigned int nap = FIRST_NAP_US, waited = 0, us;
	struct verbs_range blocker;
	uint64_t last_end = 0;

	while (lock_command(fd, by_process ? F_SETLK : F_OFD_SETLK, type,
			    &range) < 0) {
		if (errno != EAGAIN)
			return errno;
		if (waited > PATIENCE_US)
			return ETIMEDOUT;
		us = nap / 2 + verbs_nonce() % nap;
		usleep(us);
		waited += us;
		if (nap < LONGEST_NAP_US) {
			nap *= 2;
			continue;
		}
		blocker = (struct verbs_range){ range.start, INT64_MAX };
		verbs_first_lock(fd, &blocker);
		if (blocker.start == range.start && blocker.end != last_end) {
			last_end = blocker.end;
			waited = 0;
		}
	}
	return 0;
}

bool verbs_same_inode(int a, int b)
{
	struct stat file_a, file_b;

	return !fstat(a, &file_a) && !fstat(b, &file_b) &&
	       file_a.st_dev == file_b.st_dev && file_a.st_ino == file_b.st_ino;
}

/* Returns 1, 0, or -1 if unknown. kcmp() would do, but containers deny it. */
static int is_same_open_file(int a, int b)
{
	struct verbs_range byte = verbs_byte(VERBS_LOCK_SCRATCH + verbs_nonce());
	bool same;

	if (a == b)
		return 1;
	if (!verbs_same_inode(a, b))
		return 0;
	if (verbs_lock(a, F_RDLCK, byte))
		return -1;
	same = !verbs_others_lock(b, byte);
	verbs_lock(a, F_UNLCK, byte);
	return same;
}

bool verbs_same_open_file(int a, int b)
{
	return is_same_open_file(a, b) == 1;
}

bool verbs_other_open_file(int a, int b)
{
	return !is_same_open_file(a, b);
}

uint32_t verbs_nonce(void)
{
	struct timespec now;
	uint64_t mix;

	clock_gettime(CLOCK_MONOTONIC, &now);
	mix = now.tv_sec * 1000000000ULL + now.tv_nsec + (uintptr_t)&now;
	return mix * 0x9e3779b97f4a7c15ULL >> 32;
}
