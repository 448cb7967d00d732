// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The contexts that imports open: ibv_import_device()'s, and the companions of
 * a context that was in use when ibv_import_pd() was given it.
 */
#include <errno.h>
#include <unistd.h>

#include "context.h"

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

/* Unlinks the first companion that is "which" (any, if NULL), and idle if asked. */
static struct ibv_context *take_companion(struct ibv_context *context,
					  struct ibv_context *which, bool idle)
{
	struct ibv_context **link = &get_sharing(context)->companions, *found;
	int cancel_state = verbs_sharing_lock(context);

	while ((found = *link) &&
	       ((which && found != which) || (idle && !verbs_context_idle(found))))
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
	if (get_counts(context)->outer)
		take_companion(get_counts(context)->outer, context, false);
}
