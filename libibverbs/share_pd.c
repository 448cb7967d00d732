// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The shared lifetime of a PD.
 *
 * A creator holds its PD until it marks it as released, and an importer while
 * it has a hold. Each frees its struct and lets go; whoever then finds the PD
 * released and with no hold destroys it.
 */
#include <errno.h>

#include "share.h"

/* Whether any importer holds the PD. The creator's reference is no lock. */
bool verbs_share_pd_is_held(struct verbs_share *share, uint32_t handle)
{
	if (share_is_v1(share) &&
	    verbs_is_locked(share_fd(share),
			    share_byte(share->id, SHARE_V1_CREATOR, handle)))
		return true;
	return verbs_is_locked(share_fd(share),
			       share_byte(share->id, SHARE_IMPORTED, handle));
}

int verbs_share_release_pd(struct verbs_share *share, uint32_t handle)
{
	return verbs_lock(share_fd(share), F_RDLCK,
			  share_released(share->id, handle));
}

/* Some other program's lock on that byte is no mark. */
static bool is_released(struct verbs_share *share, uint32_t handle)
{
	struct verbs_range mark = share_released(share->id, handle);

	return verbs_find_lock(share_fd(share), &mark) == F_RDLCK &&
	       !verbs_others_lock(share_fd(share), mark);
}

static bool is_abandoned(struct verbs_share *share, uint32_t handle)
{
	return !verbs_share_pd_is_held(share, handle) && is_released(share, handle);
}

/* Destroy an abandoned PD, or leave it for a later try. Needs the turn. */
static int collect(struct verbs_share *share, uint32_t handle)
{
	int ret = share_mark(share, share_released(share->id, handle), false);

	if (ret)
		return ret;
	verbs_destroy_persistent(share, handle);
	ret = verbs_destroy_handle(share->context, &verbs_pd_type, handle);
	if (ret)
		verbs_share_release_pd(share, handle);
	share_log(share, INFO, "PD %u has no holder: %s\n", handle,
		  ret ? strerror(ret) : "destroyed");
	return ret;
}

void verbs_share_collect_pds(struct verbs_share *share)
{
	uint64_t origin = share_origin(share->id);
	struct verbs_range found = { origin, origin + SHARE_NUM_PDS };
	int type;

	if (verbs_others_lock(share_fd(share), found))
		return;
	while ((type = verbs_first_lock(share_fd(share), &found)) != F_UNLCK &&
	       type >= 0) {
		for (; type == F_RDLCK && found.start < found.end; found.start++)
			if (is_abandoned(share, found.start - origin))
				collect(share, found.start - origin);
		found = (struct verbs_range){ found.end, origin + SHARE_NUM_PDS };
	}
}

static int provider_dealloc(struct ibv_pd *pd)
{
	return get_objects(pd->context)->provider_ops.dealloc_pd(pd);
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

/* The struct is a copy that fork() made, and so holds nothing. */
static bool is_forked_copy(struct verbs_object *object)
{
	if (object->epoch)
		return object->epoch != verbs_epoch();
	return object->kind == VERBS_OBJECT_KERNEL &&
	       verbs_descends_from(object->origin);
}

static void let_go(struct verbs_share *share, struct verbs_object *object,
		   uint32_t handle)
{
	if (object->hold)
		verbs_share_release(share, object->hold);
	object->hold = NULL;
	if (object->kind == VERBS_OBJECT_KERNEL)
		verbs_share_release_pd(share, handle);
}

/*
 * Every holder lets go before it looks, so the last one sees no other, and the
 * others need no turn. If the last cannot get one, the next import collects.
 */
static int dealloc_holder(struct verbs_share *share,
			  struct verbs_object *object, struct ibv_pd *pd)
{
	uint32_t handle = pd->handle;
	int ret = verbs_ledger_remove(object) ?: free_struct(pd);

	if (ret)
		return ret;
	let_go(share, object, handle);
	if (!is_abandoned(share, handle) || verbs_share_enter(share))
		return 0;
	if (share->lease)
		verbs_share_reclaim(share);
	if (is_abandoned(share, handle))
		collect(share, handle);
	verbs_share_exit(share);
	return 0;
}

/* A PD from the two-argument import is no reference, and is destroyed at once. */
static int dealloc_borrowed(struct verbs_share *share, struct ibv_pd *pd)
{
	uint32_t handle = pd->handle;
	int ret = verbs_share_enter(share);
	bool released;

	if (ret)
		return ret;
	released = is_released(share, handle);
	if (verbs_share_pd_is_held(share, handle))
		ret = EBUSY;
	else
		ret = verbs_share_erase(share, SHARE_LEDGER, SHARE_LEDGER_BITS, handle) ?:
		      share_mark(share, share_released(share->id, handle), false);
	if (!ret && share->lease)
		verbs_share_reclaim(share);
	if (!ret)
		ret = provider_dealloc(pd);
	if (ret && released)
		verbs_share_release_pd(share, handle);
	verbs_share_exit(share);
	return ret;
}

static int dealloc_shared(struct verbs_object *object, struct ibv_pd *pd)
{
	bool borrowed = object->kind == VERBS_OBJECT_IMPORTED && !object->epoch;
	struct verbs_share *share;

	if (verbs_object_has_users(object))
		return EBUSY;
	if (is_forked_copy(object))
		return free_struct(pd);

	share = verbs_share_attach(pd->context);
	if (borrowed)
		return share ? dealloc_borrowed(share, pd) : errno;
	/* A creator that cannot read the locks leaves its PD to the kernel context */
	return share ? dealloc_holder(share, object, pd) : free_struct(pd);
}

int verbs_share_dealloc_pd(struct verbs_object *object, struct ibv_pd *pd)
{
	struct ibv_context *context = pd->context;
	int cancel_state, ret;

	if (!object || object->kind == VERBS_OBJECT_LOCAL ||
	    !verbs_is_shared(context))
		return provider_dealloc(pd);

	cancel_state = verbs_sharing_lock(context);
	ret = dealloc_shared(object, pd);
	verbs_sharing_unlock(context, cancel_state);
	if (ret)
		errno = ret;
	return ret;
}

/*
 * A creator also unimports its struct after a two-argument importer has
 * destroyed the PD, when the handle may name another. So it releases the PD only
 * if it has a hold, which prevents that.
 */
void verbs_share_unimport_pd(struct verbs_object *object)
{
	struct verbs_share *share;
	int cancel_state;

	if (!object || !object->hold || is_forked_copy(object))
		return;
	cancel_state = verbs_sharing_lock(object->context);
	share = verbs_share_attach(object->context);
	if (share && !verbs_ledger_remove(object))
		let_go(share, object, *object->handle);
	verbs_sharing_unlock(object->context, cancel_state);
}
