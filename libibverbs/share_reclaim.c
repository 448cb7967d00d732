// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Destroying what dead importers left.
 */
#include <errno.h>
#include <stdlib.h>

#include "share.h"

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
	uint8_t busy_slots[SHARE_NUM_SLOTS / 8];
};

static bool is_alive(struct verbs_share *share, uint32_t slot)
{
	if (share_is_v1(share))
		return verbs_v1_is_alive(share, slot);
	return verbs_is_locked(share_fd(share),
			       share_byte(share->id, SHARE_ALIVE, slot));
}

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

static int read_slot(struct reclaim *reclaim, uint32_t slot)
{
	struct verbs_range all = share_entries(reclaim->share->id, slot);
	struct verbs_range found = all;
	int fd = share_fd(reclaim->share), type, ret = 0;

	while (!ret && (type = verbs_first_lock(fd, &found)) != F_UNLCK) {
		ret = type < 0 ? errno :
				 note_entries(reclaim, slot, found.start - all.start,
					      found.end - all.start);
		found = (struct verbs_range){ found.end, all.end };
	}
	return ret;
}

static int read_ledger(struct reclaim *reclaim)
{
	struct verbs_share *share = reclaim->share;
	struct verbs_range all = share_area(share->id, SHARE_LEDGER), found = all;
	int fd = share_fd(share), type, ret = 0;
	uint32_t slot;

	while (!ret && (type = verbs_first_lock(fd, &found)) != F_UNLCK) {
		slot = (found.start - all.start) >> SHARE_LEDGER_BITS;
		if (type < 0)
			ret = errno;
		else if (!is_alive(share, slot))
			ret = read_slot(reclaim, slot);
		found = (struct verbs_range){ share_entries(share->id, slot).end,
					      all.end };
	}
	/* Some other program's lock would pass for an entry */
	if (!ret && reclaim->remaining && verbs_others_lock(fd, all))
		ret = ENOLCK;
	return ret;
}

static bool goes_last(struct verbs_share *share,
		      const struct verbs_share_type *type)
{
	const struct verbs_share_ops *ops = get_sharing(share->context)->ops;

	return type->last ||
	       (type->object == UVERBS_OBJECT_MR && ops && ops->rings_are_mrs);
}

/* Returns false if the object stays. */
static bool reclaim_one(struct reclaim *reclaim,
			const struct verbs_share_type *type, uint32_t slot,
			uint32_t handle)
{
	struct verbs_share *share = reclaim->share;
	struct verbs_range entry =
		verbs_byte(share_entries(share->id, slot).start + handle);
	int ret;

	if (goes_last(share, type) &&
	    reclaim->busy_slots[slot / 8] & 1 << slot % 8)
		return false;
	if (share_mark(share, entry, false))
		return false;
	/* Others may have imported it, so its creator's death only releases it */
	if (type->object == UVERBS_OBJECT_PD)
		ret = verbs_share_release_pd(share, handle);
	else
		ret = verbs_destroy_handle(share->context, type, handle);
	if (ret)
		share_mark(share, entry, true);
	share_log(share, INFO, "object %u of type %#x, left by slot %u: %s\n",
		  handle, type->object, slot, ret ? strerror(ret) : "reclaimed");
	return !ret;
}

static void reclaim_type(struct reclaim *reclaim,
			 const struct verbs_share_type *type)
{
	struct verbs_handles handles;
	uint32_t handle, slot;
	size_t i;

	if (!reclaim->remaining ||
	    verbs_list_handles(reclaim->share->context, type->object, &handles))
		return;
	for (i = 0; i < handles.count; i++) {
		handle = handles.list[i];
		slot = handle < reclaim->num_handles ? reclaim->slots[handle] : 0;
		if (!slot)
			continue;
		if (reclaim->any_kept &&
		    verbs_is_locked(share_fd(reclaim->share),
				    share_byte(reclaim->share->id, SHARE_KEPT, handle)))
			continue;
		if (reclaim_one(reclaim, type, slot, handle)) {
			reclaim->slots[handle] = 0;
			reclaim->remaining--;
			reclaim->progress = true;
		} else {
			reclaim->busy_slots[slot / 8] |= 1 << slot % 8;
		}
	}
	free(handles.list);
}

/* A driver's objects may use core ones and each other, so it takes passes. */
static void reclaim_objects(struct reclaim *reclaim)
{
	struct verbs_share *share = reclaim->share;
	const struct verbs_share_type *type;

	reclaim->any_kept = verbs_is_locked(share_fd(share),
					    share_area(share->id, SHARE_KEPT));
	do {
		reclaim->progress = false;
		memset(reclaim->busy_slots, 0, sizeof(reclaim->busy_slots));
		for (type = verbs_core_types; type->object; type++)
			reclaim_type(reclaim, type);
		for (type = get_sharing(share->context)->types;
		     type && type->object; type++)
			reclaim_type(reclaim, type);
	} while (reclaim->progress && reclaim->remaining);
}

/* The caller has the turn, by a lease. What cannot go now stays listed. */
void verbs_share_reclaim(struct verbs_share *share)
{
	struct reclaim *reclaim = calloc(1, sizeof(*reclaim));
	int ret = ENOMEM;

	if (reclaim) {
		reclaim->share = share;
		ret = read_ledger(reclaim);
	}
	if (ret)
		share_log(share, WARN, "cannot reclaim: %s\n", strerror(ret));
	else if (reclaim->remaining)
		reclaim_objects(reclaim);
	if (reclaim)
		free(reclaim->slots);
	free(reclaim);
	verbs_share_collect_pds(share);
}

void verbs_share_set_types(struct verbs_context *vctx,
			   const struct verbs_share_type *types)
{
	vctx->priv->sharing->types = types;
}
