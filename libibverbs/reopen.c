// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Giving a forked child a kernel context of its own, behind the struct
 * ibv_context that it inherited and that the program may have noted.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>
#include <sys/stat.h>

#include "context.h"

/* A daemon may have closed every descriptor, and used the numbers again. */
static bool has_its_fds(struct ibv_context *context)
{
	struct stat node;

	return !fstat(context->cmd_fd, &node) && S_ISCHR(node.st_mode) &&
	       node.st_rdev == verbs_get_device(context->device)->sysfs->sysfs_cdev;
}

/* An epoll set would go on watching the old file. */
static bool is_in_epoll(int fd)
{
	bool found = false;
	char line[128];
	glob_t infos;
	FILE *info;
	int target;
	size_t i;

	if (glob("/proc/self/fdinfo/*", GLOB_NOSORT, NULL, &infos))
		return true;
	for (i = 0; !found && i < infos.gl_pathc; i++) {
		info = fopen(infos.gl_pathv[i], "re");
		while (info && !found && fgets(line, sizeof(line), info))
			found = sscanf(line, "tfd: %d", &target) == 1 && target == fd;
		if (info)
			fclose(info);
	}
	globfree(&infos);
	return found;
}

/* No counter shows an event loop on the async fd, or another thread's call. */
static bool may_be_in_use(struct ibv_context *context)
{
	struct stat tasks;

	return fcntl(context->async_fd, F_GETFL) & (O_NONBLOCK | O_ASYNC) ||
	       stat("/proc/self/task", &tasks) || tasks.st_nlink > 3 ||
	       is_in_epoll(context->async_fd);
}

/* Make a kernel context, and return its command and async fds. */
static int open_fds(struct ibv_device *device, int fds[2])
{
	unsigned int opener = atomic_load(&verbs_opener);
	struct ibv_context *fresh = verbs_open_device(device, NULL);
	int ret;

	if (!fresh)
		return errno ?: ENOMEM;
	fds[0] = fcntl(fresh->cmd_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	fds[1] = fcntl(fresh->async_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	ret = fds[0] < 0 || fds[1] < 0 ? EMFILE : 0;
	ibv_close_device(fresh);
	atomic_store(&verbs_opener, opener);
	return ret;
}

/* Returns the number under which fd's file is open afterwards. */
static int renumber(int fd, int old_fd)
{
	if (dup3(fd, old_fd, O_CLOEXEC) < 0)
		return fd;
	close(fd);
	return old_fd;
}

int verbs_reopen_context(struct ibv_context *context, bool known)
{
	struct verbs_sharing *sharing = get_sharing(context);
	int old_fd = context->cmd_fd, fds[2] = { -1, -1 }, ret;
	bool keep_numbers, opened;

	if (!sharing->ops)
		return EOPNOTSUPP;
	/* The child may mean to use or import what is left on the old one */
	if (verbs_domain_search(context, NULL) || get_share(context) ||
	    sharing->companions)
		return EBUSY;

	/* A device that this process has opened may have taken the numbers */
	opened = atomic_load(&verbs_opener) == verbs_epoch();
	keep_numbers = has_its_fds(context);
	if (keep_numbers && known && (opened || may_be_in_use(context)))
		return EBUSY;
	keep_numbers &= !opened;
	ret = open_fds(context->device, fds);
	if (!ret && sharing->ops->join) {
		context->cmd_fd = fds[0];
		ret = sharing->ops->join(context, -1);
		context->cmd_fd = old_fd;
	}
	if (ret) {
		if (fds[0] >= 0)
			close(fds[0]);
		if (fds[1] >= 0)
			close(fds[1]);
		return ret;
	}

	if (keep_numbers) {
		fcntl(fds[1], F_SETFL, fcntl(context->async_fd, F_GETFL));
		fds[0] = renumber(fds[0], old_fd);
		fds[1] = renumber(fds[1], context->async_fd);
	}
	context->cmd_fd = fds[0];
	context->async_fd = fds[1];
	sharing->epoch = verbs_epoch();
	sharing->reopener = sharing->epoch;
	return 0;
}
