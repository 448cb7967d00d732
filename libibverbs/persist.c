// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * ibv_persist_mr()
 */
#include <errno.h>
#include <stdlib.h>

#include "objects.h"

static int check_mr(struct ibv_mr *mr, struct verbs_record *record)
{
	if (verbs_get_mr(mr)->mr_type == IBV_MR_TYPE_NULL_MR)
		return EINVAL;
	/* Its handle may have been reclaimed with the parent */
	if (record && record->epoch && record->epoch != verbs_epoch())
		return EINVAL;
	/* An on-demand MR has no pages but through its maker's address space */
	if (!get_sharing(mr->context)->ops ||
	    verbs_get_mr(mr)->access & IBV_ACCESS_ON_DEMAND)
		return EOPNOTSUPP;
	if ((mr->handle | mr->pd->handle) >> SHARE_PERSISTENT_BITS)
		return ENOSPC;
	return verbs_check_pd(mr->context, mr->pd->handle);
}

/* From here on the struct is what ibv_import_mr() would have given. */
static void turn_imported(struct ibv_mr *mr, struct verbs_record *record)
{
	struct verbs_mr *vmr = verbs_get_mr(mr);

	/*
	 * Any process may destroy the MR, so this one could never tell when to
	 * undo MADV_DONTFORK. Kernels that can share copy pinned pages at a fork.
	 */
	if (vmr->mr_type == IBV_MR_TYPE_MR)
		ibv_dofork_range(mr->addr, mr->length);
	vmr->mr_type = IBV_MR_TYPE_IMPORTED_MR;
	record->type = VERBS_RECORD_MR;
	record->handle = &mr->handle;
	record->imported = true;
	record->epoch = verbs_epoch();
	record->listed = false;
}

static int persist(struct ibv_mr *mr)
{
	struct verbs_record *known = verbs_record_find(mr->context, mr), *record;
	int ret = check_mr(mr, known) ?: verbs_records_start(mr->context);
	struct verbs_share *share;
	int cancel_state;

	if (ret)
		return ret;
	/* A second call needs no turn, since it changes nothing */
	if (known && known->imported && known->epoch &&
	    verbs_is_persistent(get_share(mr->context), mr))
		return verbs_check_mr(mr);

	record = known ?: verbs_record_alloc(mr->context, 0);
	share = record ? verbs_share_begin(mr->context, &cancel_state) : NULL;
	ret = share ? verbs_check_mr(mr) ?: verbs_mark_persistent(share, mr, record) :
		      errno;
	if (!ret) {
		verbs_move_mr(mr, known, NULL);
		turn_imported(mr, record);
		if (!known)
			verbs_record_add(record, mr);
	} else if (!known) {
		free(record);
	}
	if (share)
		verbs_share_end(share, cancel_state);
	return ret;
}

/* Another holder's persist names the PD and the range that it imported. */
bool verbs_refuses_rereg(struct ibv_mr *mr, int flags)
{
	struct verbs_share *share = verbs_enrolled(mr->context);

	return share && (verbs_is_persistent(share, mr) ||
			 (flags & IBV_REREG_MR_CHANGE_PD &&
			  verbs_is_locked(share_fd(share),
					  share_byte(share->id, SHARE_KEPT, mr->handle))));
}

int ibv_persist_mr(struct ibv_mr *mr)
{
	int ret = mr ? persist(mr) : EINVAL;

	if (ret)
		errno = ret;
	return ret;
}
