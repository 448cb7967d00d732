// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Which importer made which object, so that a dead one's can be destroyed.
 *
 * Objects belong to the open file, not to a process. So each importer has a
 * slot, and marks a handle after creating it and clears the mark before
 * destroying it: a crash in between can leak, but never frees another's.
 *
 * An importer proves that it is alive with a lock on its token, which is an
 * async fd that only it has open. Testing every slot at every import would be
 * quadratic, but the kernel can count the async fds, and it drops a file's
 * locks before the file. So the slots are tested when the count has changed.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <ccan/array_size.h>

#include "share.h"

#define HANDLE_BITS 24
#define NUM_HANDLES (1U << HANDLE_BITS)
#define NUM_SLOTS (1U << 16)
/* What one attribute can hold */
#define MOST_HANDLES (UINT16_MAX / sizeof(uint32_t))

static struct verbs_range entries(const struct verbs_share *share,
				  uint64_t slot, uint32_t handle,
				  uint32_t count)
{
	return share_range(share, SHARE_LEDGER, slot << HANDLE_BITS | handle,
			   count);
}

static void mark_entry(const struct verbs_share *share, uint32_t slot,
		       uint32_t handle, bool set)
{
	if (slot && handle < NUM_HANDLES)
		share_mark(share, entries(share, slot, handle, 1), set);
}

/* The number of async fds in the kernel context, or -1. */
static int count_async_fds(const struct verbs_share *share, size_t room)
{
	DECLARE_COMMAND_BUFFER(cmdb, UVERBS_OBJECT_DEVICE,
			       UVERBS_METHOD_INFO_HANDLES, 3);
	uint32_t *handles = malloc(room * sizeof(*handles));
	struct verbs_context view;
	size_t count = 0;
	uint32_t total;
	int ret;

	if (!handles)
		return -1;
	/* The kernel's total is wrong on big-endian, so count the list */
	memset(handles, 0xff, room * sizeof(*handles));
	fill_attr_const_in(cmdb, UVERBS_ATTR_INFO_OBJECT_ID,
			   UVERBS_OBJECT_ASYNC_EVENT);
	fill_attr_out_ptr(cmdb, UVERBS_ATTR_INFO_TOTAL_HANDLES, &total);
	fill_attr_out_ptr_array(cmdb, UVERBS_ATTR_INFO_HANDLES_LIST, handles,
				room);
	ret = execute_ioctl(verbs_view(&view, share->context, share->cmd_fd),
			    cmdb);
	while (count < room && handles[count] != UINT32_MAX)
		count++;
	free(handles);

	if (!ret && count == room && room < MOST_HANDLES)
		return count_async_fds(share, MOST_HANDLES);
	return ret || count == room ? -1 : count;
}

static int expected_async_fds(const struct verbs_share *share)
{
	struct verbs_range census = share_area(share, SHARE_CENSUS);

	if (!verbs_lock_find(share->lease, &census))
		return -1;
	return census.end - census.start - 1;
}

/* Reclaim if any importer may have died. Returns the number of async fds. */
int verbs_ledger_check(struct verbs_share *share)
{
	int count = count_async_fds(share, 1000);

	share->census = expected_async_fds(share);
	if (count < 0 || count != share->census)
		verbs_ledger_reclaim(share);
	return count;
}

void verbs_ledger_expect(struct verbs_share *share, int async_fds)
{
	uint64_t length = async_fds < 0 ? 1 : async_fds + 1;

	if ((int)length > share->census + 1)
		share_mark(share, share_range(share, SHARE_CENSUS, 0, length),
			   true);
	else if ((int)length < share->census + 1)
		share_mark(share, share_range(share, SHARE_CENSUS, length,
					      UINT32_MAX), false);
}

/* Take a slot and a token, which is one more async fd. */
int verbs_ledger_enrol(struct verbs_share *share)
{
	uint64_t first = share_byte(share, SHARE_SLOT, 0).start;
	struct verbs_range rest, used;
	struct verbs_context view;
	uint64_t slot = 1;
	int ret;

	do {
		rest = share_range(share, SHARE_SLOT, slot, NUM_SLOTS - slot);
		used = rest;
		if (!verbs_lock_find(share->lease, &used) ||
		    (used.start > rest.start &&
		     !verbs_is_locked(share->lease, verbs_byte(rest.start))))
			break;
		slot = used.start > rest.start ? slot + 1 : used.end - first;
	} while (slot < NUM_SLOTS);
	if (slot == NUM_SLOTS)
		return EUSERS;

	ret = ibv_cmd_alloc_async_fd(verbs_view(&view, share->context,
						share->cmd_fd));
	if (ret)
		return ret;
	ret = verbs_lock(view.context.async_fd, F_RDLCK,
			 share_presence(share, slot));
	/* Were the lock invisible, the others would take us for dead */
	if (!ret && !verbs_same_inode(view.context.async_fd,
				      share->context->async_fd))
		ret = EOPNOTSUPP;
	if (!ret)
		ret = share_mark(share, share_byte(share, SHARE_SLOT, slot), true);
	if (ret) {
		close(view.context.async_fd);
		return ret;
	}
	share->token = view.context.async_fd;
	share->slot = slot;
	get_objects(share->context)->watch_all = true;
	return 0;
}

static void free_slot_if_empty(struct verbs_share *share, uint32_t slot)
{
	if (!verbs_is_locked(share->lease, entries(share, slot, 0, NUM_HANDLES)))
		share_mark(share, share_byte(share, SHARE_SLOT, slot), false);
}

void verbs_ledger_disown(struct verbs_share *share)
{
	if (share->slot)
		share_mark(share, entries(share, share->slot, 0, NUM_HANDLES),
			   false);
}

/*
 * Spare the next import a search for the dead. If there are objects left, it
 * is to make that search.
 */
void verbs_ledger_leave(struct verbs_share *share)
{
	if (verbs_is_locked(share->lease,
			    entries(share, share->slot, 0, NUM_HANDLES)) ||
	    verbs_lock(share->lease, F_WRLCK, share_byte(share, SHARE_MUTEX, 0)))
		return;
	share_mark(share, share_byte(share, SHARE_SLOT, share->slot), false);
	/* The token goes, and the context's own async fd */
	share->census = expected_async_fds(share);
	verbs_ledger_expect(share, share->census - 2);
	verbs_share_exit(share);
}

#define DESTROYER(type, verb, name)                                            \
	{ UVERBS_OBJECT_##type, UVERBS_METHOD_##verb,                          \
	  UVERBS_ATTR_##name##_HANDLE, 0, 0 }

/* These insist on reporting their event counts */
#define QUEUE_DESTROYER(type, counts)                                          \
	{ UVERBS_OBJECT_##type, UVERBS_METHOD_##type##_DESTROY,                \
	  UVERBS_ATTR_DESTROY_##type##_HANDLE,                                 \
	  UVERBS_ATTR_DESTROY_##type##_RESP, counts * sizeof(uint32_t) }

static const struct destroyer {
	uint16_t object, method, handle, response, response_size;
} destroyers[] = {
	QUEUE_DESTROYER(QP, 1),
	QUEUE_DESTROYER(CQ, 2),
	DESTROYER(MR, MR_DESTROY, DESTROY_MR),
	DESTROYER(AH, AH_DESTROY, DESTROY_AH),
	QUEUE_DESTROYER(SRQ, 1),
	DESTROYER(MW, MW_DESTROY, DESTROY_MW),
	QUEUE_DESTROYER(WQ, 1),
	DESTROYER(RWQ_IND_TBL, RWQ_IND_TBL_DESTROY, DESTROY_RWQ_IND_TBL),
	DESTROYER(FLOW, FLOW_DESTROY, DESTROY_FLOW),
	DESTROYER(FLOW_ACTION, FLOW_ACTION_DESTROY, DESTROY_FLOW_ACTION),
	DESTROYER(COUNTERS, COUNTERS_DESTROY, DESTROY_COUNTERS),
	DESTROYER(XRCD, XRCD_DESTROY, DESTROY_XRCD),
	DESTROYER(DM, DM_FREE, FREE_DM),
#if IBVERBS_PABI_VERSION >= 65
	DESTROYER(DMAH, DMAH_FREE, FREE_DMA),
	DESTROYER(COMP_CNTR, COMP_CNTR_DESTROY, DESTROY_COMP_CNTR),
#endif
};

static int destroy_as(struct ibv_context *context, const struct destroyer *type,
		      uint32_t handle)
{
	DECLARE_COMMAND_BUFFER(cmdb, type->object, type->method, 2);
	uint64_t response;

	fill_attr_in_obj(cmdb, type->handle, handle);
	if (type->response_size)
		fill_attr_out(cmdb, type->response, &response,
			      type->response_size);
	return execute_ioctl(context, cmdb);
}

/*
 * The ledger has no types, so that neighbouring handles merge into one lock.
 * The kernel refuses a handle of the wrong type.
 */
static int destroy_handle(struct verbs_share *share, uint32_t handle)
{
	const struct verbs_share_ops *ops = get_sharing(share->context)->ops;
	struct verbs_context view;
	struct ibv_context *context =
		verbs_view(&view, share->context, share->cmd_fd);
	unsigned int i;
	int ret;

	for (i = 0; i < ARRAY_SIZE(destroyers); i++) {
		ret = destroy_as(context, &destroyers[i], handle);
		if (ret != EINVAL && ret != EPROTONOSUPPORT)
			return ret;
	}
	return ops->reclaim ? ops->reclaim(context, handle) : EINVAL;
}

struct sweep {
	struct verbs_share *share;
	bool progress;
	bool busy;
};

/* From the top, since an object is mostly younger than those it uses. */
static bool reclaim_entries(struct verbs_range range, void *arg)
{
	struct sweep *sweep = arg;
	struct verbs_share *share = sweep->share;
	uint32_t handle;
	int ret;

	while (range.end-- > range.start) {
		handle = range.end % NUM_HANDLES;
		if (verbs_is_locked(share->cmd_fd,
				    share_byte(share, SHARE_KEEP, handle)) ||
		    share_mark(share, verbs_byte(range.end), false))
			continue;
		ret = destroy_handle(share, handle);
		if (ret && ret != ENOENT && ret != EINVAL) {
			share_mark(share, verbs_byte(range.end), true);
			sweep->busy = true;
		}
		sweep->progress |= !ret;
	}
	return false;
}

static bool reclaim_slots(struct verbs_range range, void *arg)
{
	struct sweep *sweep = arg;
	struct verbs_share *share = sweep->share;
	uint32_t slot;

	for (; range.start < range.end; range.start++) {
		slot = range.start % NUM_SLOTS;
		if (verbs_is_locked(share->context->async_fd,
				    share_presence(share, slot)))
			continue;
		verbs_lock_each(share->lease,
				entries(share, slot, 0, NUM_HANDLES),
				reclaim_entries, sweep);
		free_slot_if_empty(share, slot);
	}
	return false;
}

static struct verbs_range all_slots(const struct verbs_share *share)
{
	return share_range(share, SHARE_SLOT, 0, NUM_SLOTS);
}

/* Destroy what dead importers made, unless a living one has imported it. */
void verbs_ledger_reclaim(struct verbs_share *share)
{
	struct sweep sweep = { .share = share };

	/* Without it, no sign of life could be seen */
	if (fcntl(share->context->async_fd, F_GETFD) < 0)
		return;
	do {
		sweep.progress = false;
		sweep.busy = false;
		verbs_lock_each(share->lease, all_slots(share), reclaim_slots,
				&sweep);
	} while (sweep.progress && sweep.busy);
}

struct erasure {
	struct verbs_share *share;
	uint32_t handle;
};

static bool erase_in_slots(struct verbs_range range, void *arg)
{
	struct erasure *erasure = arg;

	for (; range.start < range.end; range.start++)
		mark_entry(erasure->share, range.start % NUM_SLOTS,
			   erasure->handle, false);
	return false;
}

/* For an object that some other process made, and this one is to destroy. */
static void erase_everywhere(struct ibv_context *context, uint32_t handle)
{
	struct erasure erasure = { verbs_share_attach(context, false), handle };

	if (erasure.share)
		verbs_lock_each(erasure.share->lease, all_slots(erasure.share),
				erase_in_slots, &erasure);
}

static void watch_imported(struct verbs_object *object,
			   enum verbs_object_change change)
{
	struct verbs_share *share;

	pthread_mutex_lock(&verbs_share_lock);
	if (change == VERBS_OBJECT_DESTROYING)
		erase_everywhere(object->context, object->handle);
	share = verbs_share_attach(object->context, false);
	if (change == VERBS_OBJECT_CREATED || change == VERBS_OBJECT_SURVIVED) {
		object->watcher.generation = verbs_share_generation;
		object->watcher.claim =
			share && !verbs_share_hold(share, SHARE_KEEP,
						   object->handle);
	} else if (object->watcher.claim &&
		   object->watcher.generation == verbs_share_generation) {
		verbs_share_release(share, SHARE_KEEP, object->handle);
	}
	pthread_mutex_unlock(&verbs_share_lock);
}

/* For a kernel object, watcher.claim is the slot that lists it. */
void verbs_ledger_watch(struct verbs_object *object,
			enum verbs_object_change change)
{
	struct verbs_share *share = get_sharing(object->context)->share;

	if (object->kind == VERBS_OBJECT_IMPORTED) {
		watch_imported(object, change);
		return;
	}
	if (change == VERBS_OBJECT_CREATED && share)
		object->watcher.claim = share->slot;
	mark_entry(share, object->watcher.claim, object->handle,
		   change == VERBS_OBJECT_CREATED ||
			   change == VERBS_OBJECT_SURVIVED);
}

void verbs_share_note(struct ibv_context *context, uint32_t handle, bool exists)
{
	struct verbs_sharing *sharing = get_sharing(context);
	struct verbs_share *share = sharing ? sharing->share : NULL;
	int saved_errno = errno;

	if (!share)
		return;
	if (exists || !share->inherited) {
		mark_entry(share, share->slot, handle, exists);
	} else {
		pthread_mutex_lock(&verbs_share_lock);
		erase_everywhere(context, handle);
		pthread_mutex_unlock(&verbs_share_lock);
	}
	errno = saved_errno;
}
