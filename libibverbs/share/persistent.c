// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Persistent MRs: they are in nobody's ledger, and go with their PD's last
 * dealloc. Whatever changes a mark here needs the turn.
 *
 * A creator may destroy its MR without knowing of the marks, so a mark counts
 * only while the handle has the identity that it was made for.
 */
#include <errno.h>

#include "internal.h"

static struct verbs_range any_keys(struct verbs_share *share, uint64_t handle)
{
	return share_range(share->id, SHARE_PERSISTENT_KEYS,
			   handle << SHARE_PERSISTENT_BITS,
			   1U << SHARE_PERSISTENT_BITS);
}

/* Finds the place of the mark for the MR that has the handle now. */
static int keys_mark(struct verbs_share *share, uint32_t handle,
		     struct verbs_range *mark)
{
	const uint64_t odd = 0x9e3779b97f4a7c15ULL;
	struct verbs_mr_identity id;
	int ret = verbs_identify_mr(share->context, handle, &id);
	uint64_t hash = ((uint64_t)id.lkey << 32 | id.rkey) * odd;

	hash = ((hash + id.length) * odd + id.iova) * odd;
	*mark = verbs_byte(any_keys(share, handle).start +
			   (hash >> (64 - SHARE_PERSISTENT_BITS)));
	return ret;
}

/* If true, no ledger lists the MR. */
bool verbs_is_persistent(struct verbs_share *share, struct ibv_mr *mr)
{
	struct verbs_range mark;

	return !(mr->handle >> SHARE_PERSISTENT_BITS) &&
	       verbs_is_locked(share_fd(share), any_keys(share, mr->handle)) &&
	       !keys_mark(share, mr->handle, &mark) &&
	       verbs_find_lock(share_fd(share), &mark) == F_WRLCK;
}

/* The kernel does not say which PD an MR has, so this tries each. */
int verbs_unmark_persistent(struct verbs_share *share, uint32_t handle)
{
	struct verbs_range all = share_area(share->id, SHARE_PERSISTENT);
	struct verbs_range found = all;
	uint64_t pd;
	int type, ret;

	while ((type = verbs_first_lock(share_fd(share), &found)) != F_UNLCK) {
		pd = found.start >> SHARE_PERSISTENT_BITS << SHARE_PERSISTENT_BITS;
		ret = type < 0 ? errno : share_mark(share, verbs_byte(pd + handle), false);
		if (ret)
			return ret;
		found = (struct verbs_range){ pd + (1U << SHARE_PERSISTENT_BITS), all.end };
	}
	return share_mark(share, any_keys(share, handle), false);
}

/*
 * The marks come before the MR leaves the ledger, so that a kill at any point
 * leaves it to a reclaim or to its PD.
 */
int verbs_mark_persistent(struct verbs_share *share, struct ibv_mr *mr,
			  struct verbs_record *record)
{
	uint64_t pd = share_persistent(share->id, mr->pd->handle).start;
	struct verbs_range keys;
	int ret;

	if (verbs_is_persistent(share, mr))
		return 0;
	ret = keys_mark(share, mr->handle, &keys) ?:
	      verbs_unmark_persistent(share, mr->handle) ?:
	      verbs_lock(share_fd(share), F_RDLCK, keys) ?:
	      share_mark(share, verbs_byte(pd + mr->handle), true);
	if (!ret)
		ret = record->imported ? verbs_ledger_disown(share, mr->handle, NULL) :
					 verbs_ledger_remove(record);
	if (ret)
		verbs_unmark_persistent(share, mr->handle);
	else
		share_mark(share, keys, true);
	return ret;
}

/* Returns whether the marked MR is still there. */
static bool sweep_one(struct verbs_share *share, uint32_t handle, bool destroy)
{
	struct verbs_range keys;
	int ret = keys_mark(share, handle, &keys), type;

	if (ret)
		return ret != ENOENT;
	type = verbs_find_lock(share_fd(share), &keys);
	if (type == F_UNLCK)
		return false;
	if (!destroy || type < 0 ||
	    (type == F_RDLCK && verbs_ledger_disown(share, handle, NULL)))
		return true;
	return verbs_destroy_handle(share->context, &verbs_mr_type, handle);
}

/*
 * Clear the marks of a PD's MRs that have gone and, if asked, destroy the
 * others. Returns whether any may be left.
 */
bool verbs_sweep_persistent(struct verbs_share *share, uint32_t pd_handle,
			    bool destroy)
{
	struct verbs_range all = share_persistent(share->id, pd_handle);
	struct verbs_range found = all;
	bool left = false;
	uint32_t handle;
	int type;

	if (pd_handle >> SHARE_PERSISTENT_BITS)
		return false;
	if (verbs_others_lock(share_fd(share), all))
		return true;
	while ((destroy || !left) &&
	       (type = verbs_first_lock(share_fd(share), &found)) != F_UNLCK) {
		if (type < 0)
			return true;
		handle = found.start - all.start;
		if (sweep_one(share, handle, destroy)) {
			left = true;
		} else {
			share_mark(share, verbs_byte(found.start), false);
			share_mark(share, any_keys(share, handle), false);
		}
		verbs_turn_progress(share);
		found = (struct verbs_range){ found.start + 1, all.end };
	}
	return left;
}
