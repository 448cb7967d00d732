// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Reading the sharers' locks from /proc, which needs no access to the device.
 */
#define _GNU_SOURCE
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "shareinfo.h"

/* A line of fdinfo is one of /proc/locks, after "lock:". */
static int read_file(const char *path, pid_t pid, const struct stat *node,
		     struct locks *locks)
{
	FILE *file = fopen(path, "re");
	struct lock lock = { .pid = pid }, *list;
	unsigned int major, minor;
	char line[256], type[8];
	uint64_t inode;

	/* A process may have ended meanwhile */
	if (!file)
		return pid ? 0 : -1;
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
		list = realloc(locks->list, (locks->count + 1) * sizeof(lock));
		if (!list) {
			fclose(file);
			return -1;
		}
		locks->list = list;
		list[locks->count++] = lock;
	}
	fclose(file);
	return 0;
}

static int compare(const void *first, const void *second)
{
	const struct lock *a = first, *b = second;

	if (a->range.start != b->range.start)
		return a->range.start < b->range.start ? -1 : 1;
	return a->pid - b->pid;
}

int read_locks(const struct stat *node, struct locks *locks)
{
	struct stat file;
	char path[64];
	int pid, fd, ret;
	glob_t fds = {};
	size_t i;

	*locks = (struct locks){};
	ret = read_file("/proc/locks", 0, node, locks);
	if (ret || !locks->count)
		return ret;

	glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &fds);
	for (i = 0; !ret && i < fds.gl_pathc; i++) {
		if (stat(fds.gl_pathv[i], &file) || file.st_dev != node->st_dev ||
		    file.st_ino != node->st_ino ||
		    sscanf(fds.gl_pathv[i], "/proc/%d/fd/%d", &pid, &fd) != 2)
			continue;
		snprintf(path, sizeof(path), "/proc/%d/fdinfo/%d", pid, fd);
		ret = read_file(path, pid, node, locks);
	}
	globfree(&fds);
	qsort(locks->list, locks->count, sizeof(*locks->list), compare);
	return ret;
}
