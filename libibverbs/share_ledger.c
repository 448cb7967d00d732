// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Which importer made which object, so that a dead one's can be destroyed.
 *
 * Objects belong to the open file, not to a process. So each importer has a
 * slot, and marks a handle there after creating it and clears the mark before
 * destroying it. A kill in between leaks that object, but never frees another.
 *
 * The ledger has no types, so that neighbouring handles merge into one lock.
 */
#include <errno.h>

#include "share.h"

/* The caller has the turn. */
int verbs_ledger_enrol(struct verbs_share *share)
{
	uint32_t slot = verbs_nonce(), tries;
	int ret;

	if (share_is_v1(share))
		return verbs_v1_enrol(share);
	for (tries = 0; tries < SHARE_NUM_SLOTS; tries++) {
		slot = (slot + 1) % SHARE_NUM_SLOTS;
		if (!slot ||
		    verbs_is_locked(share_fd(share), share_entries(share->id, slot)))
			continue;
		ret = verbs_lock(share->lease->fd, F_WRLCK,
				 share_byte(share->id, SHARE_ALIVE, slot));
		if (!ret)
			share->slot = slot;
		if (ret != EAGAIN)
			return ret;
	}
	return EUSERS;
}

/* The context's share, if this process lists its objects there. */
static struct verbs_share *enrolled(struct ibv_context *context)
{
	struct verbs_share *share = get_sharing(context)->share;

	return share && share->epoch == verbs_epoch() && share->slot ? share : NULL;
}

static int mark_entry(struct ibv_context *context, uint32_t handle, bool set)
{
	struct verbs_share *share = enrolled(context);
	int saved_errno = errno, ret;

	if (!share || handle >> SHARE_LEDGER_BITS)
		return 0;
	ret = share_mark(share,
			 verbs_byte(share_entries(share->id, share->slot).start + handle),
			 set);
	if (ret)
		share_log(share, WARN, "cannot %s object %u: %s\n",
			  set ? "list" : "unlist", handle, strerror(ret));
	errno = ret && !set ? ret : saved_errno;
	return ret;
}

void verbs_ledger_add(struct verbs_object *object)
{
	if (!enrolled(object->context))
		return;
	object->epoch = verbs_epoch();
	object->listed = !mark_entry(object->context, *object->handle, true);
	if (object->origin.thread && share_is_v1(get_sharing(object->context)->share))
		verbs_v1_hold_new_pd(object);
}

int verbs_ledger_remove(struct verbs_object *object)
{
	if (!object->listed || object->epoch != verbs_epoch())
		return 0;
	return mark_entry(object->context, *object->handle, false);
}

/* For an object whose destroy has failed. */
void verbs_ledger_restore(struct verbs_object *object)
{
	if (object->epoch == verbs_epoch())
		mark_entry(object->context, *object->handle, true);
}

/* Clear the handle under every owner, in an area of owner << bits | handle. */
int verbs_share_erase(struct verbs_share *share, enum verbs_share_area area,
		      unsigned int bits, uint32_t handle)
{
	struct verbs_range rest = share_area(share->id, area), found = rest;
	uint64_t owner;
	int type, ret;

	if (handle >> bits)
		return 0;
	while ((type = verbs_first_lock(share_fd(share), &found)) != F_UNLCK) {
		owner = found.start >> bits << bits;
		ret = type < 0 ? errno :
				 share_mark(share, verbs_byte(owner + handle), false);
		if (ret)
			return ret;
		found = (struct verbs_range){ owner + (1U << bits), rest.end };
	}
	return 0;
}

int verbs_ledger_destroying(struct verbs_object *object)
{
	struct verbs_share *share = get_sharing(object->context)->share;
	int ret;

	/* A forked copy's handle may have been reclaimed, and given to another */
	if (object->epoch != verbs_epoch()) {
		*object->handle = VERBS_NO_HANDLE;
		return 0;
	}
	if (object->kind != VERBS_OBJECT_IMPORTED)
		return verbs_ledger_remove(object);

	ret = verbs_share_erase(share, SHARE_LEDGER, SHARE_LEDGER_BITS,
				*object->handle);
	if (!ret)
		ret = verbs_unmark_persistent(share, *object->handle);
	if (ret)
		errno = ret;
	return ret;
}

void verbs_share_list(struct ibv_context *context, uint32_t *handle)
{
	struct verbs_object *object =
		enrolled(context) ? verbs_object_prepare(context, NULL, 0) : NULL;

	if (!object)
		return;
	verbs_object_uncount(object);
	verbs_object_created(object, handle, VERBS_OBJECT_KERNEL, handle);
}

int verbs_share_unlist(struct ibv_context *context, uint32_t *handle)
{
	struct verbs_object *object;

	if (!get_sharing(context)->share)
		return 0;
	object = verbs_object_find(context, handle);
	return verbs_object_destroying(object) ?: verbs_object_destroyed(object, 0);
}

void verbs_share_note(struct ibv_context *context, uint32_t handle, bool exists)
{
	mark_entry(context, handle, exists);
}
