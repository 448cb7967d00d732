/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * Byte-range locks that belong to an open file description.
 */
#ifndef IB_FILE_LOCKS_H
#define IB_FILE_LOCKS_H

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>

/* The bytes from start up to, but not including, end */
struct verbs_range {
	uint64_t start;
	uint64_t end;
};

static inline struct verbs_range verbs_byte(uint64_t offset)
{
	return (struct verbs_range){ offset, offset + 1 };
}

/* Set F_RDLCK, F_WRLCK or F_UNLCK. Returns 0, EAGAIN on a conflict, or errno. */
int verbs_lock(int fd, short type, struct verbs_range range);

/*
 * The same, but waits. The holder may be stopped, so this gives ETIMEDOUT once
 * a lock of the same extent has been in the way for ten seconds. With
 * by_process, the lock is the process's and not the open file's.
 */
int verbs_lock_wait(int fd, bool by_process, short type,
		    struct verbs_range range);

/*
 * Narrow range to some lock in it. Returns its type, F_UNLCK if there is none,
 * or -1 and errno. So a caller that compares with F_UNLCK takes a lock that it
 * cannot read for one that is held.
 */
int verbs_find_lock(int fd, struct verbs_range *range);
/* The same, for the lowest lock in range. */
int verbs_first_lock(int fd, struct verbs_range *range);

/* False only if range is known to have no lock. */
bool verbs_is_locked(int fd, struct verbs_range range);
/* The same, apart from the locks of fd's own open file. */
bool verbs_others_lock(int fd, struct verbs_range range);

bool verbs_same_inode(int a, int b);
/* Both are false if a security policy denies the lock that would tell. */
bool verbs_same_open_file(int a, int b);
bool verbs_other_open_file(int a, int b);

/* Not secret, but unlikely to be another thread's or process's. */
uint32_t verbs_nonce(void);

/* verbs_same_open_file() uses the bytes from here on */
#define VERBS_LOCK_SCRATCH (7ULL << 60)

#endif
