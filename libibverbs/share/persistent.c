// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Persistent MRs: they are in nobody's ledger, and go with their PD's last
 * dealloc. Whatever sets a mark here needs the turn.
 *
 * mlx5 gives a new MR the last one's handle and keys, so a write mark must not
 * outlast its MR. A creator may deregister without knowing of the sharing, so its
 * MR gets one only from itself. Other holders lift the mark before the destroy.
 */
#include <errno.h>

#include "internal.h"

static struct verbs_range any_keys(struct verbs_share *share, uint64_t handle)
{
	return share_range(share->id, SHARE_PERSISTENT_KEYS,
			   handle << SHARE_PERSISTENT_BITS,
			   1U << SHARE_PERSISTENT_BITS);
}

static struct verbs_range pd_mark(struct verbs_share *share, struct ibv_mr *mr)
{
	return verbs_byte(share_persistent(share->id, mr->pd->handle).start +
			  mr->handle);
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

bool verbs_is_marked(struct verbs_share *share, uint32_t handle)
{
	return !(handle >> SHARE_PERSISTENT_BITS) &&
	       verbs_is_locked(share_fd(share), any_keys(share, handle));
}

/* If true, no ledger lists the MR. */
bool verbs_is_persistent(struct verbs_share *share, struct ibv_mr *mr)
{
	struct verbs_range mark;

	return verbs_is_marked(share, mr->handle) &&
	       !keys_mark(share, mr->handle, &mark) &&
	       verbs_find_lock(share_fd(share), &mark) == F_WRLCK;
}

/* Clear the MR's mark, and keep it in case the destroy fails. */
int verbs_lift_mark(struct verbs_share *share, uint32_t handle,
		    struct verbs_mr_mark *mark)
{
	int ret = keys_mark(share, handle, &mark->range);

	if (ret)
		return ret;
	mark->type = verbs_find_lock(share_fd(share), &mark->range);
	return mark->type < 0 ? errno :
				share_mark(share, any_keys(share, handle), false);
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
 * The read mark comes before the MR leaves the ledger. A maker that deregisters
 * meanwhile does the reverse, so one of the two sees the other.
 */
int verbs_mark_persistent(struct verbs_share *share, struct ibv_mr *mr,
			  struct verbs_record *record)
{
	struct verbs_range keys;
	uint32_t owner = 0;
	int ret;

	if (verbs_is_persistent(share, mr))
		return 0;
	/* In this order, since its maker may destroy the MR without the turn */
	ret = keys_mark(share, mr->handle, &keys) ?: verbs_check_mr(mr) ?:
	      verbs_unmark_persistent(share, mr->handle) ?:
	      verbs_lock(share_fd(share), F_RDLCK, keys) ?:
	      share_mark(share, pd_mark(share, mr), true);
	if (!ret)
		ret = record->imported ? verbs_ledger_disown(share, mr->handle, &owner) :
					 verbs_ledger_remove(record);
	if (ret)
		verbs_unmark_persistent(share, mr->handle);
	else if (owner || !record->imported)
		share_mark(share, keys, true);
	return ret;
}

/* A creator unimports its MR, so a persist by another holder can take effect. */
void verbs_confirm_persistent(struct ibv_mr *mr)
{
	int saved_errno = errno, cancel_state;
	struct verbs_share *share = NULL;
	struct verbs_range keys;

	/* The records make its later deregistrations look at the marks */
	if (verbs_is_shared(mr->context) && !verbs_records_start(mr->context))
		share = verbs_share_begin(mr->context, &cancel_state);
	if (share) {
		if (verbs_is_marked(share, mr->handle) &&
		    verbs_is_locked(share_fd(share), pd_mark(share, mr)) &&
		    !verbs_check_mr(mr) && !keys_mark(share, mr->handle, &keys) &&
		    verbs_find_lock(share_fd(share), &keys) == F_RDLCK)
			share_mark(share, keys, true);
		verbs_share_end(share, cancel_state);
	}
	errno = saved_errno;
}

/* A creator that knows of the sharing is about to deregister its MR. */
void verbs_forget_persistent(struct ibv_mr *mr)
{
	struct verbs_share *share = get_share(mr->context);
	struct verbs_record *record;

	if (!share || verbs_get_mr(mr)->mr_type == IBV_MR_TYPE_IMPORTED_MR)
		return;
	record = verbs_record_find(mr->context, mr);
	if (!(record && record->epoch) && verbs_is_marked(share, mr->handle) &&
	    !verbs_check_mr(mr))
		share_mark(share, any_keys(share, mr->handle), false);
}

/* Returns whether the handle still has a persistent MR. */
static bool sweep_one(struct verbs_share *share, uint32_t handle,
		      enum verbs_sweep how)
{
	struct verbs_range keys;
	int ret, type;

	if (how == VERBS_SWEEP_FORGET)
		return false;
	ret = keys_mark(share, handle, &keys);
	if (ret)
		return ret != ENOENT;
	type = verbs_find_lock(share_fd(share), &keys);
	if (type != F_WRLCK)
		return type < 0;
	if (how == VERBS_SWEEP_LOOK || share_mark(share, keys, false))
		return true;
	ret = verbs_destroy_handle(share->context, &verbs_mr_type, handle);
	if (ret)
		share_mark(share, keys, true);
	return ret;
}

/* Clear the marks of a PD's MRs that have gone. Returns whether any may be left. */
bool verbs_sweep_persistent(struct verbs_share *share, uint32_t pd_handle,
			    enum verbs_sweep how)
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
	while ((how != VERBS_SWEEP_LOOK || !left) &&
	       (type = verbs_first_lock(share_fd(share), &found)) != F_UNLCK) {
		if (type < 0)
			return true;
		handle = found.start - all.start;
		if (sweep_one(share, handle, how)) {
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
