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
#include <sys/mman.h>
#include <sys/resource.h>

#include "internal.h"

/* The context's mappings and async fd are those of a parent process. */
bool verbs_context_inherited(struct ibv_context *context)
{
	return get_sharing(context)->epoch != verbs_epoch();
}

bool verbs_context_must_join(struct ibv_context *context)
{
	const struct verbs_share_ops *ops = get_sharing(context)->ops;

	return ops && ops->keyed_by_address && verbs_context_inherited(context);
}

bool verbs_share_is_foreign(struct ibv_context *context)
{
	return get_priv(context)->imported;
}

/*
 * The caller has put the fd to join in context->cmd_fd, and old_fd is what was
 * there. On success old_fd names the new file too; on failure nothing changes.
 */
int verbs_join_context(struct ibv_context *context, int old_fd)
{
	struct verbs_sharing *sharing = get_sharing(context);
	int old_async_fd = context->async_fd, async_fd;
	bool was_imported = get_priv(context)->imported;
	struct rlimit limit;
	int ret;

	/* The one reason for which dup3() could fail below */
	if (!getrlimit(RLIMIT_NOFILE, &limit) &&
	    (old_fd >= limit.rlim_cur || old_async_fd >= limit.rlim_cur))
		return EMFILE;

	ret = ibv_cmd_alloc_async_fd(context);
	async_fd = context->async_fd;
	context->async_fd = old_async_fd;
	if (ret)
		return ret == EPROTONOSUPPORT ? EOPNOTSUPP : ret;

	get_priv(context)->imported = true;
	if (sharing->ops->join)
		ret = sharing->ops->join(context,
					 verbs_context_inherited(context) ? -1 : old_fd);
	if (ret) {
		get_priv(context)->imported = was_imported;
	} else {
		fcntl(async_fd, F_SETFL, fcntl(old_async_fd, F_GETFL));
		dup3(async_fd, old_async_fd, O_CLOEXEC);
		if (context->cmd_fd != old_fd)
			dup3(context->cmd_fd, old_fd, O_CLOEXEC);
		sharing->epoch = verbs_epoch();
	}
	close(async_fd);
	return ret;
}

int verbs_share_ticket(struct ibv_context *context, uint32_t *ticket)
{
	struct verbs_share *share;
	struct verbs_range given;
	int ret, type;

	*ticket = 0;
	if (!verbs_share_is_foreign(context))
		return 0;
	share = verbs_share_open(context);
	if (!share)
		return errno;
	ret = verbs_share_lease(share) ?: verbs_turn_take(share);
	if (!ret) {
		given = share_range(share->id, SHARE_TICKETS, 0, UINT32_MAX);
		type = verbs_find_lock(context->cmd_fd, &given);
		*ticket = type == F_UNLCK ? 1 : given.end - given.start + 1;
		if (type < 0)
			ret = errno;
		else if (!*ticket)
			ret = EUSERS;
		else
			ret = share_mark(share, share_range(share->id, SHARE_TICKETS,
							    0, *ticket), true);
	}
	verbs_share_close(share);
	return ret;
}

int verbs_share_remap(struct ibv_context *context, int old_fd, void **mapping,
		      size_t length, int prot, off_t offset)
{
	void *new = mmap(NULL, length, prot, MAP_SHARED, context->cmd_fd, offset);

	if (new == MAP_FAILED)
		return errno;
	if (*mapping && old_fd >= 0)
		munmap(*mapping, length);
	*mapping = new;
	return 0;
}
