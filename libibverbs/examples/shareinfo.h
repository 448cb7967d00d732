/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef IBV_SHAREINFO_H
#define IBV_SHAREINFO_H

#include <err.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <infiniband/verbs.h>

#include "../share/layout.h"

/* For any struct that has the members "list" and "count" */
#define for_each(element, array) \
	for (element = (array)->list; element < (array)->list + (array)->count; element++)

#define append(array, element)                                                 \
	do {                                                                   \
		(array)->list = realloc((array)->list,                         \
					((array)->count + 1) * sizeof(element)); \
		if (!(array)->list)                                            \
			err(1, NULL);                                          \
		(array)->list[(array)->count++] = element;                     \
	} while (0)

static inline bool same_node(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* shareinfo_holders.c */

enum hold_kind {
	HOLD_OPEN = 1 << 0,
	HOLD_MAPPED = 1 << 1,
	/* An async fd or a completion channel, whose device /proc does not tell */
	HOLD_EVENTS = 1 << 2,
};

/* One descriptor or mapping that keeps a kernel context alive */
struct hold {
	enum hold_kind kind;
	pid_t pid, tid;
	int fd;
	/* The N of uverbsN */
	unsigned int number;
	struct stat node;
	/* An index that find_devices() sets; -1 for HOLD_EVENTS */
	int device;
};

struct holds {
	/* Those of one process are adjacent. */
	struct hold *list;
	size_t count;
	/* How many threads sleep in the kernel until a device's holders have gone */
	unsigned int waiters;
	/* How many processes refused inspection */
	unsigned int unreadable;
	/* Why /proc lacks some processes, if it does */
	bool pid_namespace, hidepid;
};

void find_holds(struct holds *holds);

/* shareinfo_devices.c */

struct device {
	/* Empty if the kernel no longer tells it */
	char name[IBV_SYSFS_NAME_MAX];
	unsigned int number;
	/* Its node in /dev/infiniband, or the deleted one */
	struct stat node;
	bool removed;
};

/* A device that the kernel has begun to remove, and not finished */
struct removal {
	char name[IBV_SYSFS_NAME_MAX];
	/* Whether its uverbs entry has gone, after which the kernel may wait */
	bool reached_holders;
};

struct devices {
	struct device *list;
	size_t count;
	struct {
		struct removal *list;
		size_t count;
	} removals;
	/* Devices are held, but sysfs does not show which exist. */
	bool no_sysfs;
};

/* The devices in sysfs, and then the removed ones that are still held. */
void find_devices(struct holds *holds, struct devices *devices);

/* shareinfo_locks.c */

struct lock {
	struct verbs_range range;
	bool write;
	/* Whether it is on the device's node, and not on some other file */
	bool on_node;
	/* A process that has the lock's open file, or 0 in /proc/locks' entry */
	pid_t pid;
};

struct locks {
	struct lock *list;
	size_t count;
};

/*
 * Each lock of the machine once with pid 0, and each on the node once more for
 * every process in holds that has it. They are sorted by offset, and then by pid.
 */
void read_locks(const struct stat *node, const struct holds *holds,
		struct locks *locks);

#endif
