// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Destroying what dead importers left.
 */
#include <errno.h>
#include <stdlib.h>

#include "internal.h"

struct reclaim {
	struct verbs_share *share;
	/* By handle, the dead slot that lists it, or 0 */
	uint16_t *slots;
	size_t num_handles;
	size_t remaining;
	/* Whether any MR or DM of the context is imported */
	bool any_kept;
	/* What the present pass has done */
	bool progress;
	/* An errno, if it may have left a QP */
	int qp_error;
	uint8_t busy_slots[SHARE_NUM_SLOTS / 8];
};

static int note_entries(struct reclaim *reclaim, uint32_t slot, size_t first,
			size_t end)
{
	size_t size = reclaim->num_handles;
	uint16_t *slots = reclaim->slots;

	if (end > size) {
		slots = realloc(slots, 2 * end * sizeof(*slots));
		if (!slots)
			return ENOMEM;
		memset(slots + size, 0, (2 * end - size) * sizeof(*slots));
		reclaim->slots = slots;
		reclaim->num_handles = 2 * end;
	}
	for (; first < end; first++) {
		reclaim->remaining += !slots[first];
		slots[first] = slot;
	}
	return 0;
}

/* Note a dead importer's entries. If it has none, its slot is free again. */
static int read_slot(uint32_t slot, void *arg)
{
	struct reclaim *reclaim = arg;
	struct verbs_share *share = reclaim->share;
	struct verbs_range all = share_entries(share->id, slot), found = all;
	int type, ret = 0;
	bool empty = true;

	if (verbs_slot_is_alive(share, slot))
		return 0;
	/* Some other program's lock would pass for an entry */
	if (verbs_others_lock(share_fd(share), all))
		return ENOLCK;
	verbs_detach_groups(share, slot);
	while (!ret && (type = verbs_first_lock(share_fd(share), &found)) != F_UNLCK) {
		ret = type < 0 ? errno :
				 note_entries(reclaim, slot, found.start - all.start,
					      found.end - all.start);
		found = (struct verbs_range){ found.end, all.end };
		empty = false;
		verbs_turn_progress(share);
	}
	if (empty)
		share_mark(share, share_byte(share->id, SHARE_ENROLLED, slot), false);
	return ret;
}

static bool goes_last(struct verbs_share *share,
		      const struct verbs_share_type *type)
{
	const struct verbs_share_ops *ops = get_sharing(share->context)->ops;

	return type->last ||
	       (type->object == UVERBS_OBJECT_MR && ops && ops->rings_are_mrs);
}

/* Returns an errno if the object stays. */
static int destroy_listed(struct verbs_share *share,
			  const struct verbs_share_type *type, uint32_t slot,
			  uint32_t handle)
{
	struct verbs_range entry = share_entry(share->id, slot, handle);
	int ret;

	/* First, so that its peers lose access even if it stays or we are killed */
	if (type->object == UVERBS_OBJECT_QP)
		verbs_stop_qp(share->context, handle);
	ret = share_mark(share, entry, false);
	if (ret)
		return ret;
	/* Others may have imported it, so its creator's death only releases it */
	if (type->object == UVERBS_OBJECT_PD)
		ret = verbs_pd_release(share, handle);
	else
		ret = verbs_destroy_handle(share->context, type, handle);
	if (ret)
		share_mark(share, entry, true);
	share_log(share, INFO, "object %u of type %#x, left by slot %u: %s\n",
		  handle, type->object, slot, ret ? strerror(ret) : "reclaimed");
	verbs_turn_progress(share);
	return ret;
}

/* Unless it is known to be of that type, the kernel may refuse it with EINVAL. */
static void reclaim_handle(struct reclaim *reclaim,
			   const struct verbs_share_type *type, uint32_t handle,
			   bool known)
{
	uint32_t slot = handle < reclaim->num_handles ? reclaim->slots[handle] : 0;
	struct verbs_share *share = reclaim->share;
	int ret;

	if (!slot ||
	    (goes_last(share, type) && reclaim->busy_slots[slot / 8] & 1 << slot % 8))
		return;
	/* A hold may outlast its MR, whose handle a QP then takes */
	if (reclaim->any_kept &&
	    (type->object == UVERBS_OBJECT_MR || type->object == UVERBS_OBJECT_DM) &&
	    verbs_is_locked(share_fd(share), share_byte(share->id, SHARE_KEPT, handle)))
		return;

	ret = destroy_listed(share, type, slot, handle);
	if (!ret) {
		reclaim->slots[handle] = 0;
		reclaim->remaining--;
		reclaim->progress = true;
	} else if (known || ret != EINVAL) {
		reclaim->busy_slots[slot / 8] |= 1 << slot % 8;
		if (type->object == UVERBS_OBJECT_QP)
			reclaim->qp_error = ret == EIO ? EIO : EBUSY;
	}
}

static void reclaim_type(struct reclaim *reclaim,
			 const struct verbs_share_type *type)
{
	struct verbs_handles handles;
	size_t i;
	int ret;

	if (!reclaim->remaining)
		return;
	ret = verbs_list_handles(reclaim->share->context, type->object, &handles);
	if (ret && type->object == UVERBS_OBJECT_QP)
		reclaim->qp_error = ret;
	if (ret)
		return;
	for (i = 0; i < handles.count; i++)
		reclaim_handle(reclaim, type, handles.list[i], true);
	free(handles.list);

	/* The list lacks the oldest, so try each. A PD is not destroyed here. */
	if (handles.cut && type->object != UVERBS_OBJECT_PD)
		for (i = 0; i < reclaim->num_handles; i++)
			reclaim_handle(reclaim, type, i, false);
}

/* A driver's objects may use core ones and each other, so it takes passes. */
static int reclaim_objects(struct reclaim *reclaim)
{
	struct verbs_share *share = reclaim->share;
	const struct verbs_share_type *type;

	reclaim->any_kept = verbs_is_locked(share_fd(share),
					    share_area(share->id, SHARE_KEPT));
	do {
		reclaim->progress = false;
		reclaim->qp_error = 0;
		memset(reclaim->busy_slots, 0, sizeof(reclaim->busy_slots));
		for (type = verbs_core_types; type->object; type++)
			reclaim_type(reclaim, type);
		for (type = get_sharing(share->context)->types;
		     type && type->object; type++)
			reclaim_type(reclaim, type);
	} while (reclaim->progress && reclaim->remaining);
	return reclaim->qp_error;
}

/*
 * The caller has the turn, by a lease. What cannot go now stays listed. Returns
 * an errno if a dead importer may still have a QP.
 */
int verbs_share_reclaim(struct verbs_share *share)
{
	struct reclaim *reclaim = calloc(1, sizeof(*reclaim));
	int ret = ENOMEM;

	if (reclaim) {
		reclaim->share = share;
		ret = verbs_each_slot(share, read_slot, reclaim);
		if (!ret && reclaim->remaining)
			ret = reclaim_objects(reclaim);
		free(reclaim->slots);
		free(reclaim);
	}
	if (ret)
		share_log(share, WARN, "cannot reclaim: %s\n", strerror(ret));
	verbs_collect_pds(share);
	return ret;
}

/* The same, for a caller that has neither the lock nor the turn. */
int verbs_reclaim_context(struct ibv_context *context)
{
	int cancel_state = verbs_sharing_lock(context);
	struct verbs_share *share = verbs_share_attach(context);
	int ret = share ? verbs_share_lease(share) ?: verbs_turn_take(share) : errno;

	if (!ret) {
		ret = verbs_share_reclaim(share);
		verbs_turn_give(share);
	}
	verbs_sharing_unlock(context, cancel_state);
	return ret;
}
