// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Which importer made which object, so that a dead one's can be destroyed.
 *
 * Objects belong to the open file, not to a process. So each importer has a
 * slot, and marks there the handles of what it creates. The ledger has no types,
 * so that neighbouring handles merge into one lock. For the same reason an
 * importer takes the lowest free slot.
 */
#include <errno.h>

#include "internal.h"

/* The context's share, if this process lists its objects there. */
struct verbs_share *verbs_enrolled(struct ibv_context *context)
{
	struct verbs_share *share = get_share(context);

	return share && atomic_load(&share->epoch) == verbs_epoch() &&
	       atomic_load(&share->slot) ? share : NULL;
}

/* The caller has the turn. */
int verbs_ledger_enrol(struct verbs_share *share)
{
	struct verbs_range slots =
		share_range(share->id, SHARE_ENROLLED, 0, SHARE_NUM_SLOTS);
	struct verbs_range taken, alive;
	uint32_t slot;
	int ret;

	for (slot = 1; slot < SHARE_NUM_SLOTS; slot++) {
		taken = (struct verbs_range){ slots.start + slot, slots.end };
		ret = verbs_first_lock(share_fd(share), &taken);
		if (ret < 0)
			return errno;
		if (ret != F_UNLCK && taken.start == slots.start + slot) {
			slot = taken.end - slots.start - 1;
			continue;
		}
		alive = share_byte(share->id, SHARE_ALIVE, slot);
		ret = verbs_lock(share->lease->fd, F_WRLCK, alive) ?:
		      share_mark(share, verbs_byte(slots.start + slot), true);
		if (ret)
			verbs_lock(share->lease->fd, F_UNLCK, alive);
		else
			atomic_store(&share->slot, slot);
		return ret == EAGAIN ? ENOLCK : ret;
	}
	return EUSERS;
}

bool verbs_slot_is_alive(struct verbs_share *share, uint32_t slot)
{
	return verbs_is_locked(share_fd(share),
			       share_byte(share->id, SHARE_ALIVE, slot));
}

/* Visits the enrolled slots until a result is not 0, and returns that. */
int verbs_each_slot(struct verbs_share *share,
		    int (*visit)(uint32_t slot, void *arg), void *arg)
{
	struct verbs_range all =
		share_range(share->id, SHARE_ENROLLED, 0, SHARE_NUM_SLOTS);
	struct verbs_range run = all;
	int type, ret = 0;

	while (!ret && (type = verbs_first_lock(share_fd(share), &run)) != F_UNLCK) {
		ret = type < 0 ? errno : 0;
		for (; !ret && run.start < run.end; run.start++)
			ret = visit(run.start - all.start, arg);
		run.end = all.end;
	}
	return ret;
}

static int mark_entry(struct ibv_context *context, uint32_t handle, bool set)
{
	struct verbs_share *share = verbs_enrolled(context);
	int saved_errno = errno, ret;

	if (!share || handle >> SHARE_LEDGER_BITS)
		return 0;
	ret = share_mark(share, share_entry(share->id, atomic_load(&share->slot),
					    handle), set);
	if (ret)
		share_log(share, WARN, "cannot %s object %u: %s\n",
			  set ? "list" : "unlist", handle, strerror(ret));
	errno = ret && !set ? ret : saved_errno;
	return ret;
}

void verbs_ledger_add(struct verbs_record *record)
{
	if (!verbs_enrolled(record->context))
		return;
	record->epoch = verbs_epoch();
	record->listed = !mark_entry(record->context, *record->handle, true);
}

/* Gives ENOENT if another holder has destroyed the MR, and so cleared it. */
int verbs_ledger_remove(struct verbs_record *record)
{
	int saved_errno = errno, ret = 0;

	if (!record->listed || record->epoch != verbs_epoch())
		return 0;
	if (record->type == VERBS_RECORD_MR)
		ret = verbs_check_mr(record->item.key);
	/* EINVAL: an object of another type has the handle now */
	if (ret == ENOENT || ret == EINVAL) {
		errno = ENOENT;
		return ENOENT;
	}
	errno = saved_errno;
	return mark_entry(record->context, *record->handle, false);
}

void verbs_share_note(struct ibv_context *context, uint32_t handle, bool exists)
{
	mark_entry(context, handle, exists);
}

struct disowning {
	struct verbs_share *share;
	uint32_t handle;
	uint32_t owner;
};

/* Gives EALREADY to end the search, since only one slot can list a handle. */
static int disown_in(uint32_t slot, void *arg)
{
	struct disowning *disowning = arg;
	struct verbs_share *share = disowning->share;
	struct verbs_range entry = share_entry(share->id, slot, disowning->handle);

	if (!verbs_is_locked(share_fd(share), entry))
		return 0;
	disowning->owner = slot;
	return share_mark(share, entry, false) ?: EALREADY;
}

/* Clear the handle's entry in whichever slot, or 0, has it. Needs the turn. */
int verbs_ledger_disown(struct verbs_share *share, uint32_t handle,
			uint32_t *owner)
{
	struct disowning disowning = { .share = share, .handle = handle };
	int ret = 0;

	if (!(handle >> SHARE_LEDGER_BITS))
		ret = verbs_each_slot(share, disown_in, &disowning);
	if (owner)
		*owner = disowning.owner;
	return ret == EALREADY ? 0 : ret;
}
