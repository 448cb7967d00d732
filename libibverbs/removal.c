// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Whether the program asked to survive a removal, and whether one has happened.
 */
#include <errno.h>

#include <infiniband/cmd_write.h>
#include <infiniband/lifetime.h>

#include "ibverbs.h"

bool verbs_removal_requested(void)
{
	return verbs_survive_removal;
}

bool verbs_context_gone(struct ibv_context *context)
{
	struct ib_uverbs_query_device_resp resp = {};
	struct ibv_query_device req;
	int saved_errno = errno;
	int ret;

	/* No driver takes part in this command, so EIO has one cause */
	ret = execute_cmd_write(context, IB_USER_VERBS_CMD_QUERY_DEVICE, &req,
				sizeof(req), &resp, sizeof(resp));
	errno = saved_errno;
	return ret == EIO || atomic_load(&get_priv(context)->dead);
}
