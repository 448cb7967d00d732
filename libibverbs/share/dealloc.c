// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * ibv_dealloc_pd() in a shared kernel context. Each holder frees its struct and
 * lets go; whoever then finds the PD abandoned destroys it.
 */
#include <errno.h>

#include "internal.h"

static int provider_dealloc(struct ibv_pd *pd)
{
	return get_priv(pd->context)->provider_ops->dealloc_pd(pd);
}

static int free_struct(struct ibv_pd *pd)
{
	uint32_t handle = pd->handle;
	int ret;

	pd->handle = VERBS_NO_HANDLE;
	ret = provider_dealloc(pd);
	if (ret)
		pd->handle = handle;
	return ret;
}

/* Only the kernel knows whether the marked MRs are on the PD, so it goes first. */
static void destroy_with_mrs(struct verbs_share *share, uint32_t handle)
{
	if (!verbs_pd_collect(share, handle))
		verbs_sweep_persistent(share, handle, VERBS_SWEEP_FORGET);
	else if (!verbs_sweep_persistent(share, handle, VERBS_SWEEP_DESTROY))
		verbs_pd_collect(share, handle);
}

/*
 * Every holder lets go before it looks, so the last one sees no other, and the
 * others need no turn. If the last cannot get one, the next reclaim collects.
 */
static int dealloc_holder(struct verbs_share *share, struct ibv_pd *pd,
			  struct verbs_record *record, bool creator)
{
	uint32_t handle = pd->handle;
	int ret = record ? verbs_ledger_remove(record) : 0;

	if (ret)
		return ret;
	ret = free_struct(pd);
	if (ret) {
		if (record && record->listed)
			verbs_ledger_add(record);
		return ret;
	}
	if (creator) {
		verbs_pd_release(share, handle);
	} else {
		verbs_hold_drop(share, record->hold);
		record->hold = NULL;
	}

	/* Only a reclaim shows whether the PD's creator is a dead importer */
	if (verbs_pd_is_held(share, handle) || verbs_turn_take(share))
		return 0;
	if (share->lease)
		verbs_share_reclaim(share);
	if (verbs_pd_is_abandoned(share, handle))
		destroy_with_mrs(share, handle);
	verbs_turn_give(share);
	return 0;
}

/* A PD from the two-argument import is no reference, and is destroyed at once. */
static int dealloc_borrowed(struct verbs_share *share, struct ibv_pd *pd)
{
	uint32_t handle = pd->handle;
	int ret = verbs_turn_take(share);
	bool released;

	if (ret)
		return ret;
	released = verbs_pd_is_released(share, handle);
	if (verbs_pd_is_held(share, handle))
		ret = EBUSY;
	else
		ret = verbs_ledger_disown(share, handle, NULL) ?:
		      share_mark(share, share_released(share->id, handle), false);
	if (!ret && share->lease)
		verbs_share_reclaim(share);
	if (!ret)
		ret = provider_dealloc(pd);
	if (ret && released)
		verbs_pd_release(share, handle);
	verbs_turn_give(share);
	return ret;
}

static bool has_persistent(struct verbs_share *share, uint32_t handle)
{
	return !(handle >> SHARE_PERSISTENT_BITS) &&
	       verbs_is_locked(share_fd(share), share_persistent(share->id, handle));
}

static int dealloc_shared(struct ibv_pd *pd, struct verbs_domain *domain,
			  struct verbs_record *record, bool spare_persistent)
{
	unsigned int epoch = domain ? atomic_load(&domain->epoch) : record->epoch;
	struct verbs_share *share;

	if ((domain && atomic_load(&domain->users) > 0) ||
	    verbs_record_has_users(record))
		return EBUSY;
	/* A copy that fork() made holds nothing */
	if (epoch && epoch != verbs_epoch())
		return free_struct(pd);

	share = verbs_share_attach(pd->context);
	if (!epoch)
		return share ? dealloc_borrowed(share, pd) : errno;
	/* A creator that cannot read the locks leaves its PD to the kernel context */
	if (!share)
		return free_struct(pd);
	if (spare_persistent && has_persistent(share, pd->handle))
		return EBUSY;
	return dealloc_holder(share, pd, record, domain);
}

int verbs_share_dealloc_pd(struct ibv_pd *pd, struct verbs_domain *domain,
			   struct verbs_record *record, bool spare_persistent)
{
	struct ibv_context *context = pd->context;
	int cancel_state = verbs_sharing_lock(context);
	int ret = dealloc_shared(pd, domain, record, spare_persistent);

	verbs_sharing_unlock(context, cancel_state);
	if (ret)
		errno = ret;
	return ret;
}
