// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * ibv_reclaim()
 */
#include <errno.h>

#include "share/internal.h"

static int reclaim_if_shared(struct ibv_context *context)
{
	if (!verbs_is_shared(context))
		return 0;
	return verbs_lease_guard_forks() ?: verbs_reclaim_context(context);
}

int ibv_reclaim(struct ibv_context *context)
{
	struct ibv_context *companion;
	int cancel_state, ret, error;

	if (!context) {
		errno = EINVAL;
		return EINVAL;
	}
	ret = reclaim_if_shared(context);

	/* ibv_import_pd() may have put the program's PDs on these */
	cancel_state = verbs_sharing_lock(context);
	for (companion = get_sharing(context)->companions; companion;
	     companion = get_sharing(companion)->next_companion) {
		error = reclaim_if_shared(companion);
		ret = ret ?: error;
	}
	verbs_sharing_unlock(context, cancel_state);
	if (ret)
		errno = ret;
	return ret;
}
