// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Reading the sharers' locks from /proc, which needs no access to the device.
 */
#define _GNU_SOURCE
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "shareinfo.h"

/* A line of fdinfo is one of /proc/locks, after "lock:". */
static void read_file(const char *path, pid_t pid, const struct stat *node,
		      struct locks *locks)
{
	FILE *file = fopen(path, "re");
	struct lock lock = { .pid = pid };
	unsigned int major, minor;
	char line[256], type[8];
	uint64_t inode;

	/* A process may have ended meanwhile */
	if (!file && pid)
		return;
	if (!file)
		err(1, "cannot read %s", path);
	while (fgets(line, sizeof(line), file)) {
		if (sscanf(line + strspn(line, "lock:\t"),
			   "%*d: OFDLCK %*s %7s %*d %x:%x:%" SCNu64 " %" SCNu64 " %" SCNu64,
			   type, &major, &minor, &inode, &lock.range.start,
			   &lock.range.end) != 6)
			continue;
		lock.range.end++;
		lock.write = type[0] == 'W';
		lock.on_node = makedev(major, minor) == node->st_dev &&
			       inode == node->st_ino;
		append(locks, lock);
	}
	fclose(file);
}

static int compare(const void *first, const void *second)
{
	const struct lock *a = first, *b = second;

	if (a->range.start != b->range.start)
		return a->range.start < b->range.start ? -1 : 1;
	return a->pid - b->pid;
}

void read_locks(const struct stat *node, const struct holds *holds,
		struct locks *locks)
{
	const struct hold *hold;
	char path[64];

	*locks = (struct locks){};
	read_file("/proc/locks", 0, node, locks);
	if (!locks->count)
		return;

	for_each(hold, holds) {
		if (hold->kind != HOLD_OPEN || !same_node(&hold->node, node))
			continue;
		snprintf(path, sizeof(path), "/proc/%d/fdinfo/%d", hold->tid, hold->fd);
		read_file(path, hold->pid, node, locks);
	}
	qsort(locks->list, locks->count, sizeof(*locks->list), compare);
}
