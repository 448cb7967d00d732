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

/* The context's mappings and async fd are those of a parent process. */
bool verbs_context_inherited(struct ibv_context *context)
{
	struct verbs_sharing *sharing = get_sharing(context);

	return sharing->epoch ? sharing->epoch != verbs_epoch() :
				verbs_descends_from(sharing->origin);
}

bool verbs_context_must_join(struct ibv_context *context)
{
	const struct verbs_share_ops *ops = get_sharing(context)->ops;

	return ops && ops->keyed_by_address && verbs_context_inherited(context);
}

/*
 * The caller has put the fd to join in context->cmd_fd, and old_fd is what was
 * there. On success old_fd names the new file too; on failure nothing changes.
 */
int verbs_join_context(struct ibv_context *context, int old_fd)
{
	struct verbs_sharing *sharing = get_sharing(context);
	int old_async_fd = context->async_fd, async_fd;
	struct rlimit limit;
	int ret;

	if (!verbs_epoch())
		return errno;
	/* The one reason for which dup3() could fail below */
	if (!getrlimit(RLIMIT_NOFILE, &limit) &&
	    (old_fd >= limit.rlim_cur || old_async_fd >= limit.rlim_cur))
		return EMFILE;

	ret = ibv_cmd_alloc_async_fd(context);
	async_fd = context->async_fd;
	context->async_fd = old_async_fd;
	if (ret)
		return ret == EPROTONOSUPPORT ? EOPNOTSUPP : ret;

	if (sharing->ops->join)
		ret = sharing->ops->join(context,
					 verbs_context_inherited(context) ? -1 : old_fd);
	if (!ret) {
		fcntl(async_fd, F_SETFL, fcntl(old_async_fd, F_GETFL));
		dup3(async_fd, old_async_fd, O_CLOEXEC);
		if (context->cmd_fd != old_fd)
			dup3(context->cmd_fd, old_fd, O_CLOEXEC);
		get_priv(context)->imported = true;
		sharing->epoch = verbs_epoch();
	}
	close(async_fd);
	return ret;
}

/* ibv_import_device() for a provider that has no import_context. */
struct ibv_context *verbs_import_by_joining(struct ibv_device *device, int fd)
{
	struct ibv_context *context = verbs_open_device(device, NULL);
	int old_fd, ret = EOPNOTSUPP;

	if (!context)
		return NULL;
	old_fd = context->cmd_fd;
	context->cmd_fd = fd;
	if (get_sharing(context)->ops)
		ret = verbs_join_context(context, old_fd);
	if (ret) {
		context->cmd_fd = old_fd;
		ibv_close_device(context);
		errno = ret;
		return NULL;
	}
	/* The context owns the very fd that it was given */
	close(old_fd);
	return context;
}

int verbs_share_ticket(struct ibv_context *context, uint32_t *ticket)
{
	struct verbs_share *share = verbs_share_open(context);
	struct verbs_range given;
	int ret, type;

	if (!share)
		return errno;
	ret = verbs_share_lease(share) ?: verbs_share_enter(share);
	if (!ret) {
		given = share_range(share->id, SHARE_TICKETS, 0, UINT32_MAX);
		type = verbs_find_lock(context->cmd_fd, &given);
		*ticket = type == F_UNLCK ? 0 : given.end - given.start;
		if (type < 0)
			ret = errno;
		else if (*ticket == UINT32_MAX)
			ret = EUSERS;
		else
			ret = share_mark(share, share_range(share->id, SHARE_TICKETS,
							    0, *ticket + 1), true);
	}
	verbs_share_close(share);
	return ret;
}

/* Unlinks the first companion that is "which" (any, if NULL), and idle if asked. */
static struct ibv_context *take_companion(struct ibv_context *context,
					  struct ibv_context *which, bool idle)
{
	struct ibv_context **link = &get_sharing(context)->companions, *found;
	int cancel_state = verbs_sharing_lock(context);

	while ((found = *link) &&
	       ((which && found != which) ||
		(idle && (!verbs_context_idle(found) ||
			  verbs_context_has_reader(found)))))
		link = &get_sharing(found)->next_companion;
	if (found)
		*link = get_sharing(found)->next_companion;
	verbs_sharing_unlock(context, cancel_state);
	return found;
}

void verbs_close_companions(struct ibv_context *context, bool idle_only)
{
	struct ibv_context *companion;

	while (get_sharing(context)->companions &&
	       (companion = take_companion(context, NULL, idle_only)))
		ibv_close_device(companion);
}

void verbs_unlist_companion(struct ibv_context *context)
{
	if (get_objects(context)->outer)
		take_companion(get_objects(context)->outer, context, false);
}
