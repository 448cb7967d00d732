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

/* Set F_RDLCK, F_WRLCK or F_UNLCK. Returns 0, or EAGAIN on a conflict. */
int verbs_lock(int fd, short type, struct verbs_range range);

/* The same, but waits, and gives ETIMEDOUT after some seconds. */
int verbs_lock_wait(int fd, short type, struct verbs_range range);

/*
 * Look for a lock in range that is not of fd's own open file, and narrow range
 * to it. Where there are several, any of them may be found.
 */
bool verbs_lock_find(int fd, struct verbs_range *range);

static inline bool verbs_is_locked(int fd, struct verbs_range range)
{
	return verbs_lock_find(fd, &range);
}

/* The type of such a lock, or F_UNLCK. */
short verbs_lock_type(int fd, struct verbs_range range);

/* Call visit() for each such lock, until it returns true. */
bool verbs_lock_each(int fd, struct verbs_range range,
		     bool (*visit)(struct verbs_range lock, void *arg),
		     void *arg);

bool verbs_same_inode(int a, int b);
bool verbs_same_open_file(int a, int b);

/* Not secret, but unlikely to be another thread's or process's. */
uint32_t verbs_nonce(void);

/* verbs_same_open_file() uses the bytes from here on */
#define VERBS_LOCK_SCRATCH (7ULL << 60)

#endif
