// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Persistent MRs: they are in nobody's ledger, and go with their PD.
 */
#include <errno.h>

#include "share.h"

static struct verbs_range any_keys(struct verbs_share *share, uint64_t handle)
{
	return share_range(share->id, SHARE_PERSISTENT_KEYS,
			   handle << SHARE_PERSISTENT_BITS,
			   1U << SHARE_PERSISTENT_BITS);
}

/*
 * A process that does not know of an MR's mark may destroy it and leave the
 * mark, so the keys that the handle has now tell whether it is the same MR.
 */
static int present_keys(struct verbs_share *share, uint32_t handle,
			struct verbs_range *mark)
{
	struct ibv_pd pd = { .context = share->context };
	struct verbs_mr now;
	uint32_t hash;
	int ret = ibv_cmd_query_mr(&pd, &now, handle);

	if (ret)
		return ret == EINVAL ? ENOENT : ret;
	hash = (now.ibv_mr.lkey * 31 + now.ibv_mr.rkey) * 0x9e3779b1;
	*mark = verbs_byte(any_keys(share, handle).start +
			   (hash >> (32 - SHARE_PERSISTENT_BITS)));
	return 0;
}

static bool is_marked(struct verbs_share *share, struct verbs_range range)
{
	return verbs_find_lock(share_fd(share), &range) == F_WRLCK;
}

int verbs_unmark_persistent(struct verbs_share *share, uint32_t handle)
{
	if (handle >> SHARE_PERSISTENT_BITS)
		return 0;
	return share_mark(share, any_keys(share, handle), false) ?:
	       verbs_share_erase(share, SHARE_PERSISTENT, SHARE_PERSISTENT_BITS,
				 handle);
}

/* Returns an errno if the MR is still there. */
static int destroy_marked(struct verbs_share *share, uint32_t handle)
{
	struct verbs_range keys;
	int ret = present_keys(share, handle, &keys);

	if (!ret && is_marked(share, keys))
		ret = verbs_destroy_handle(share->context, &verbs_mr_type, handle);
	if (ret && ret != ENOENT)
		return ret;
	share_mark(share, any_keys(share, handle), false);
	return 0;
}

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
		    destroy_marked(share, mark.start - all.start))
			share_mark(share, mark, true);
		found = (struct verbs_range){ mark.end, all.end };
	}
}

bool verbs_has_persistent(struct ibv_pd *pd)
{
	struct verbs_share *share = get_sharing(pd->context)->share;

	return share && !(pd->handle >> SHARE_PERSISTENT_BITS) &&
	       verbs_is_locked(share_fd(share), share_persistent(share->id, pd->handle));
}

static int persist(struct verbs_share *share, struct verbs_object *object,
		   struct ibv_mr *mr)
{
	struct verbs_range mark =
		verbs_byte(share_persistent(share->id, mr->pd->handle).start + mr->handle);
	struct verbs_range keys;
	int ret = present_keys(share, mr->handle, &keys);
	bool marked;

	if (ret)
		return ret;
	/* An earlier call's marks must survive this one's failure or death */
	marked = is_marked(share, keys) && is_marked(share, mark);
	/* Version 1 would not clear the marks when it destroys the MR */
	if (!marked && !share_is_v1(share))
		ret = verbs_unmark_persistent(share, mr->handle) ?:
		      share_mark(share, keys, true) ?: share_mark(share, mark, true);
	if (!ret)
		ret = verbs_share_erase(share, SHARE_LEDGER, SHARE_LEDGER_BITS,
					mr->handle);
	if (ret) {
		if (!marked)
			verbs_unmark_persistent(share, mr->handle);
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
