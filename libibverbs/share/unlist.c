// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Taking an object out of the ledger for its destroy, and putting it back if
 * that fails. See the invariant in internal.h.
 */
#include <errno.h>

#include "internal.h"

/* The caller has the turn, and keeps it until the object has gone. */
static int unlist_imported(struct verbs_unlisting *unlisting,
			   struct verbs_record *record)
{
	struct verbs_share *share = unlisting->share;
	int ret;

	if (record->type == VERBS_RECORD_MR) {
		ret = verbs_check_mr(record->item.key);
		/* After a removal the destroy must go on, to free the struct */
		if (ret)
			return ret == EIO ? 0 : ret;
		unlisting->lifted = verbs_is_marked(share, unlisting->handle);
	}
	if (unlisting->lifted) {
		ret = verbs_lift_mark(share, unlisting->handle, &unlisting->mark);
		if (ret || unlisting->mark.type == F_WRLCK)
			return ret;
	}
	return verbs_ledger_disown(share, unlisting->handle, &unlisting->owner);
}

int verbs_unlist_begin(struct verbs_unlisting *unlisting,
		       struct verbs_record *record)
{
	int ret;

	*unlisting = (struct verbs_unlisting){};
	/* An MR that was imported before the sharing began may have marks by now */
	if (!record->epoch && !(record->imported && record->type == VERBS_RECORD_MR &&
				verbs_is_shared(record->context)))
		return 0;
	/* A forked copy's handle may have been reclaimed, and given to another */
	if (record->epoch && record->epoch != verbs_epoch()) {
		*record->handle = VERBS_NO_HANDLE;
		return 0;
	}
	unlisting->handle = *record->handle;
	if (!record->imported) {
		unlisting->own = record->listed;
		ret = verbs_ledger_remove(record);
		/* Another holder may have made our MR persistent, and its marks must go */
		if (ret || !record->listed || record->type != VERBS_RECORD_MR ||
		    !verbs_is_marked(get_share(record->context), unlisting->handle))
			return ret;
	}

	unlisting->share = verbs_share_begin(record->context, &unlisting->cancel_state);
	if (!unlisting->share)
		return errno;
	ret = unlist_imported(unlisting, record);
	if (ret) {
		verbs_share_end(unlisting->share, unlisting->cancel_state);
		errno = ret;
	}
	return ret;
}

/* Whether a destroy that gave this error has left the object under its handle. */
static bool has_stayed(struct verbs_record *record, int error)
{
	if (record->type == VERBS_RECORD_MR)
		return !verbs_check_mr(record->item.key);
	return error == EBUSY || record->type == VERBS_RECORD_OTHER;
}

/* Another holder may have destroyed our MR or DM, or made the MR persistent. */
static void relist_own(struct verbs_record *record, int error)
{
	struct verbs_share *share;
	int cancel_state;

	if (record->type != VERBS_RECORD_MR) {
		if (has_stayed(record, error))
			verbs_ledger_add(record);
		return;
	}
	share = verbs_share_begin(record->context, &cancel_state);
	if (!share)
		return;
	if (has_stayed(record, error) && !verbs_is_persistent(share, record->item.key))
		verbs_ledger_add(record);
	verbs_share_end(share, cancel_state);
}

void verbs_unlist_end(struct verbs_unlisting *unlisting,
		      struct verbs_record *record, int ret)
{
	struct verbs_share *share = unlisting->share;
	int saved_errno = errno;

	if (share) {
		if (unlisting->lifted && ret && has_stayed(record, ret))
			verbs_lock(share_fd(share), unlisting->mark.type,
				   unlisting->mark.range);
		else if (unlisting->lifted)
			verbs_unmark_persistent(share, unlisting->handle);
		/* A living maker may be destroying it now, without the turn */
		if (ret && unlisting->owner &&
		    !verbs_slot_is_alive(share, unlisting->owner) &&
		    has_stayed(record, ret))
			share_mark(share, share_entry(share->id, unlisting->owner,
						      unlisting->handle), true);
		verbs_share_end(share, unlisting->cancel_state);
	}
	if (unlisting->own && ret && ret != ENOENT)
		relist_own(record, ret);
	errno = saved_errno;
}

void verbs_share_list(struct ibv_context *context, uint32_t *handle)
{
	struct verbs_record *record =
		verbs_enrolled(context) ? verbs_record_alloc(context, 0) : NULL;

	if (!record)
		return;
	record->handle = handle;
	verbs_record_add(record, handle);
	verbs_ledger_add(record);
}

int verbs_share_unlist(struct ibv_context *context, uint32_t *handle)
{
	struct verbs_record *record = verbs_record_find(context, handle);
	struct verbs_unlisting unlisting;
	int ret = record ? verbs_unlist_begin(&unlisting, record) : 0;

	if (record && !ret)
		verbs_record_remove(record);
	return ret;
}
