// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Putting a context on another process's kernel context.
 *
 * Only mlx5 lets a process query a context that it did not make. But what the
 * other providers learn when they make one is the same for every context of a
 * device, so an importer makes its own, and then exchanges the open file.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <unistd.h>
#include <sys/resource.h>

#include "share.h"

/* The context's fds keep their numbers. On failure nothing has changed. */
int verbs_join_context(struct ibv_context *context, int fd)
{
	struct verbs_sharing *sharing = get_sharing(context);
	bool inherited = sharing->generation != verbs_share_generation;
	int old_fd = context->cmd_fd;
	struct verbs_context view;
	struct rlimit limit;
	int ret, async_fd;

	/* The one reason for which dup3() could fail below */
	if (!getrlimit(RLIMIT_NOFILE, &limit) &&
	    (old_fd >= limit.rlim_cur || context->async_fd >= limit.rlim_cur))
		return EMFILE;

	ret = ibv_cmd_alloc_async_fd(verbs_view(&view, context, fd));
	if (ret)
		return ret == EPROTONOSUPPORT ? EOPNOTSUPP : ret;
	async_fd = view.context.async_fd;

	if (sharing->ops->join) {
		context->cmd_fd = fd;
		ret = sharing->ops->join(context, inherited ? -1 : old_fd);
		context->cmd_fd = old_fd;
	}
	if (!ret) {
		fcntl(async_fd, F_SETFL, fcntl(context->async_fd, F_GETFL));
		dup3(async_fd, context->async_fd, O_CLOEXEC);
		if (fd != old_fd)
			dup3(fd, old_fd, O_CLOEXEC);
		get_priv(context)->imported = true;
		sharing->generation = verbs_share_generation;
	}
	close(async_fd);
	return ret;
}

/* ibv_import_device() for a provider that has no import_context. */
struct ibv_context *verbs_import_by_joining(struct ibv_device *device, int fd)
{
	struct ibv_context *context = verbs_open_device(device, NULL);
	int ret;

	if (!context)
		return NULL;
	ret = get_sharing(context) ? verbs_join_context(context, fd) :
				     EOPNOTSUPP;
	if (ret) {
		ibv_close_device(context);
		errno = ret;
		return NULL;
	}
	/* The context owns the very fd that it was given */
	close(context->cmd_fd);
	context->cmd_fd = fd;
	return context;
}

void verbs_close_companions(struct ibv_context *context, bool idle_only)
{
	struct verbs_sharing *sharing = get_sharing(context);
	struct verbs_sharing *companion, *next;
	LIST_HEAD(doomed);

	if (!sharing || (!idle_only && list_empty(&sharing->companions)))
		return;
	pthread_mutex_lock(&verbs_share_lock);
	list_for_each_safe(&sharing->companions, companion, next,
			   companion_entry) {
		if (idle_only && (!verbs_context_idle(companion->context) ||
				  get_objects(companion->context)->async_readers))
			continue;
		list_del(&companion->companion_entry);
		list_add(&doomed, &companion->companion_entry);
	}
	pthread_mutex_unlock(&verbs_share_lock);

	list_for_each_safe(&doomed, companion, next, companion_entry)
		ibv_close_device(companion->context);
}
