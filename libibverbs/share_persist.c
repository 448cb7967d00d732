// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Persistent MRs: they are in nobody's ledger, and go with their PD.
 */
#include <errno.h>

#include "share.h"

/* The caller has the turn, and the PD has no holder. */
void verbs_destroy_persistent(struct verbs_share *share, uint32_t pd_handle)
{
	struct verbs_range all = share_persistent(share->id, pd_handle);
	struct verbs_range found = all, mark;
	int fd = share_fd(share);

	if (pd_handle >> SHARE_PERSISTENT_BITS || verbs_others_lock(fd, all))
		return;
	while (verbs_first_lock(fd, &found) == F_WRLCK) {
		mark = verbs_byte(found.start);
		if (!share_mark(share, mark, false) &&
		    verbs_destroy_handle(share->context, &verbs_mr_type,
					 mark.start - all.start))
			share_mark(share, mark, true);
		found = (struct verbs_range){ mark.end, all.end };
	}
}

static int persist(struct verbs_share *share, struct verbs_object *object,
		   struct ibv_mr *mr)
{
	struct verbs_range mark =
		verbs_byte(share_persistent(share->id, mr->pd->handle).start + mr->handle);
	int ret = 0;

	/* Version 1 would not clear the mark when it destroys the MR */
	if (!share_is_v1(share))
		ret = share_mark(share, mark, true);
	if (ret)
		return ret;
	ret = verbs_share_erase(share, SHARE_LEDGER, SHARE_LEDGER_BITS, mr->handle);
	if (ret) {
		share_mark(share, mark, false);
		return ret;
	}

	object->kind = VERBS_OBJECT_IMPORTED;
	object->epoch = share->epoch;
	object->listed = false;
	verbs_object_reparent(object, NULL);
	return 0;
}

static int check_mr(struct verbs_object *object, struct ibv_mr *mr)
{
	if (!object || object->kind == VERBS_OBJECT_LOCAL)
		return EINVAL;
	/* Its handle may have been reclaimed with the parent */
	if (object->epoch && object->epoch != verbs_epoch())
		return EINVAL;
	/* An on-demand MR has no pages but through its maker's address space */
	if (!get_sharing(mr->context)->ops ||
	    verbs_get_mr(mr)->access & IBV_ACCESS_ON_DEMAND)
		return EOPNOTSUPP;
	if ((mr->handle | mr->pd->handle) >> SHARE_PERSISTENT_BITS)
		return ENOSPC;
	return verbs_share_check_mr(object, mr) ?:
	       verbs_check_pd(mr->context, mr->pd->handle);
}

int ibv_persist_mr(struct ibv_mr *mr)
{
	struct verbs_object *object = mr ? verbs_object_find(mr->context, mr) : NULL;
	int ret = check_mr(object, mr), cancel_state;
	struct verbs_share *share;

	if (!ret) {
		cancel_state = verbs_sharing_lock(mr->context);
		share = verbs_share_attach(mr->context);
		ret = share ? persist(share, object, mr) : errno;
		verbs_sharing_unlock(mr->context, cancel_state);
	}
	if (ret)
		errno = ret;
	return ret;
}
