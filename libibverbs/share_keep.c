// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * An MR or DM that a living process has imported is spared by reclaims.
 */
#include <errno.h>

#include "share.h"

/*
 * Without a lease there can be no hold, so the object leaves its maker's ledger
 * and stays until somebody destroys it.
 */
static int keep(struct verbs_share *share, struct verbs_object *object,
		uint32_t handle)
{
	int ret = verbs_share_enter(share);

	if (ret)
		return ret;
	if (!share->lease)
		ret = verbs_share_erase(share, SHARE_LEDGER, SHARE_LEDGER_BITS,
					handle);
	else if (!(handle >> SHARE_LEDGER_BITS))
		ret = verbs_lease_guard_forks() ?:
		      verbs_share_hold(share, SHARE_KEPT, handle, &object->hold);
	object->epoch = share->epoch;
	verbs_share_exit(share);
	return ret;
}

/* Call this before the import asks the kernel whether the object exists. */
int verbs_share_keep(struct verbs_object *object, uint32_t handle)
{
	struct verbs_share *share;
	int cancel_state, ret;

	if (!verbs_is_shared(object->context))
		return 0;
	cancel_state = verbs_sharing_lock(object->context);
	share = verbs_share_attach(object->context);
	ret = share ? keep(share, object, handle) : errno;
	verbs_sharing_unlock(object->context, cancel_state);
	return ret;
}

void verbs_share_drop_hold(struct verbs_object *object)
{
	int cancel_state;

	if (!object->hold || object->epoch != verbs_epoch())
		return;
	cancel_state = verbs_sharing_lock(object->context);
	verbs_share_release(get_sharing(object->context)->share, object->hold);
	object->hold = NULL;
	verbs_sharing_unlock(object->context, cancel_state);
}

/*
 * Another holder may have destroyed an imported MR, and its handle may name a
 * new one by now. The keys tell them apart.
 */
int verbs_share_check_mr(struct verbs_object *object, struct ibv_mr *mr)
{
	struct ibv_pd pd = { .context = mr->context };
	struct verbs_mr now;

	if (!object || object->kind != VERBS_OBJECT_IMPORTED || !object->epoch ||
	    object->epoch != verbs_epoch() ||
	    ibv_cmd_query_mr(&pd, &now, mr->handle) ||
	    (now.ibv_mr.lkey == mr->lkey && now.ibv_mr.rkey == mr->rkey))
		return 0;
	errno = ENOENT;
	return ENOENT;
}
