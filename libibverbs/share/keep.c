// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * An MR or DM that a living process has imported is spared by reclaims.
 */
#include <errno.h>

#include "internal.h"

/* Call this before the import asks the kernel whether the object exists. */
int verbs_share_keep(struct verbs_record *record, uint32_t handle)
{
	struct verbs_share *share;
	int cancel_state, ret = 0;

	if (!verbs_is_shared(record->context))
		return 0;
	share = verbs_share_begin(record->context, &cancel_state);
	if (!share)
		return errno;
	/* Without a lease there is no hold, so it stays until it is destroyed */
	if (!share->lease)
		ret = verbs_ledger_disown(share, handle, NULL);
	else if (!(handle >> SHARE_LEDGER_BITS))
		ret = verbs_lease_guard_forks() ?:
		      verbs_hold_take(share, SHARE_KEPT, handle, &record->hold);
	record->epoch = verbs_epoch();
	verbs_share_end(share, cancel_state);
	return ret;
}

void verbs_share_drop_hold(struct verbs_record *record)
{
	int cancel_state;

	if (!record->hold || record->epoch != verbs_epoch())
		return;
	cancel_state = verbs_sharing_lock(record->context);
	verbs_hold_drop(get_share(record->context), record->hold);
	record->hold = NULL;
	verbs_sharing_unlock(record->context, cancel_state);
}
