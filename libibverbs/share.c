// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A process's part in a shared kernel context: its turns and its holds.
 */
#include <errno.h>
#include <stdlib.h>

#include "share.h"

struct verbs_hold {
	struct address_item item;
	struct verbs_range byte;
	unsigned int count;
};

int verbs_sharing_lock(struct ibv_context *context)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	verbs_mutex_lock(&get_sharing(context)->lock);
	return cancel_state;
}

/* A creator keeps no lease between calls, unless it holds something. */
void verbs_sharing_unlock(struct ibv_context *context, int cancel_state)
{
	struct verbs_share *share = get_sharing(context)->share;

	if (share && share->lease && !share->slot && !share->holds.count) {
		verbs_lease_close(share->lease);
		share->lease = NULL;
	}
	verbs_mutex_unlock(&get_sharing(context)->lock);
	pthread_setcancelstate(cancel_state, NULL);
}

static void free_hold(struct address_item *item, void *unused)
{
	free(container_of(item, struct verbs_hold, item));
}

static void give_up(struct verbs_share *share)
{
	share->slot = 0;
	if (share->lease)
		verbs_lease_close(share->lease);
	share->lease = NULL;
	address_map_each(&share->holds, free_hold, NULL);
	address_map_destroy(&share->holds);
	memset(&share->holds, 0, sizeof(share->holds));
	address_map_init(&share->holds);
}

void verbs_share_close(struct verbs_share *share)
{
	give_up(share);
	free(share);
}

/* Take part in the kernel context that context->cmd_fd is open on. */
struct verbs_share *verbs_share_open(struct ibv_context *context)
{
	struct verbs_share *share = calloc(1, sizeof(*share));
	int ret;

	if (!share)
		return NULL;
	share->context = context;
	address_map_init(&share->holds);
	share->epoch = verbs_epoch();
	ret = share->epoch ? verbs_tag_share(share) : errno;
	if (ret) {
		share_log(share, WARN, "cannot share the context: %s\n",
			  strerror(ret));
		verbs_share_close(share);
		errno = ret;
		return NULL;
	}
	return share;
}

/* The context's own share. A forked child has none of its parent's holds. */
struct verbs_share *verbs_share_attach(struct ibv_context *context)
{
	struct verbs_sharing *sharing = get_sharing(context);
	struct verbs_share *share = sharing->share ?: verbs_share_open(context);

	if (share && share->epoch != verbs_epoch()) {
		give_up(share);
		atomic_thread_fence(memory_order_release);
		share->epoch = verbs_epoch();
	}
	sharing->share = share;
	return share;
}

/* The provider has destroyed its own objects by now. */
void verbs_sharing_free(struct ibv_context *context)
{
	struct verbs_sharing *sharing = get_sharing(context);
	int cancel_state;

	if (sharing->share) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		verbs_share_close(sharing->share);
		pthread_setcancelstate(cancel_state, NULL);
	}
	free(sharing);
}

int verbs_share_lease(struct verbs_share *share)
{
	if (!share->lease)
		share->lease = verbs_lease_open(share->context);
	return share->lease ? 0 : errno;
}

/*
 * Wait for a lock that one process has at a time. Its random length shows the
 * waiters when it has changed hands.
 *
 * A creator that is chrooted or out of descriptors has no lease, so it takes a
 * lock of the process. That ends early if another thread closes any fd of the
 * node, so such a creator does no more than let go of its own PD.
 */
int verbs_share_take(struct verbs_share *share, uint64_t start)
{
	struct verbs_range range = { start, start + 1 + verbs_nonce() };
	bool leased = !verbs_share_lease(share);
	int ret = verbs_lock_wait(leased ? share->lease->fd : share_fd(share),
				  !leased, F_WRLCK, range);

	if (ret)
		share_log(share, WARN, "cannot get a turn: %s\n", strerror(ret));
	return ret;
}

void verbs_share_give(struct verbs_share *share, uint64_t start)
{
	struct verbs_range range = { start, start + 2 + UINT32_MAX };

	verbs_lock_wait(share->lease ? share->lease->fd : share_fd(share),
			!share->lease, F_UNLCK, range);
}

/* The share has a lease, and handle is below SHARE_NUM_PDS. */
int verbs_share_hold(struct verbs_share *share, enum verbs_share_area area,
		     uint32_t handle, struct verbs_hold **result)
{
	void *key = (void *)((uintptr_t)area * SHARE_NUM_PDS + handle);
	struct address_item *item = address_map_find(&share->holds, key);
	struct verbs_hold *hold;
	int ret;

	if (item) {
		hold = container_of(item, struct verbs_hold, item);
	} else {
		hold = calloc(1, sizeof(*hold));
		if (!hold)
			return ENOMEM;
		hold->byte = share_byte(share->id, area, handle);
		ret = verbs_lock_wait(share->lease->fd, false, F_RDLCK, hold->byte);
		if (ret) {
			free(hold);
			return ret;
		}
		address_map_insert(&share->holds, key, &hold->item);
	}
	hold->count++;
	*result = hold;
	return 0;
}

void verbs_share_release(struct verbs_share *share, struct verbs_hold *hold)
{
	if (--hold->count)
		return;
	verbs_lock(share->lease->fd, F_UNLCK, hold->byte);
	address_map_remove(&share->holds, &hold->item);
	free(hold);
}
