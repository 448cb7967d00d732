/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef IBV_SHAREINFO_H
#define IBV_SHAREINFO_H

#include <stddef.h>
#include <sys/stat.h>

#include "../share/layout.h"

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
 * every process that has it and that the caller may inspect. They are sorted
 * by offset, and then by pid. Returns 0, or -1 and errno.
 */
int read_locks(const struct stat *node, struct locks *locks);

#endif
