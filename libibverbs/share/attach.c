// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Starting and ending an ibv_context's part in a shared kernel context.
 */
#include <errno.h>
#include <stdlib.h>

#include "internal.h"

int verbs_sharing_lock(struct ibv_context *context)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	verbs_mutex_lock(&get_sharing(context)->lock);
	return cancel_state;
}

/* Forgets it first, since another thread may fork at any point. */
static void drop_lease(struct verbs_share *share)
{
	struct verbs_lease *lease = share->lease;

	share->lease = NULL;
	if (lease)
		verbs_lease_close(lease);
}

/* A creator keeps no lease between calls, unless it holds something. */
void verbs_sharing_unlock(struct ibv_context *context, int cancel_state)
{
	struct verbs_share *share = get_share(context);
	int saved_errno = errno;

	if (share && !atomic_load(&share->slot) && !atomic_load(&share->holds.count))
		drop_lease(share);
	verbs_mutex_unlock(&get_sharing(context)->lock);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

static void give_up(struct verbs_share *share)
{
	atomic_store(&share->slot, 0);
	drop_lease(share);
	verbs_holds_forget(share);
	free(share->groups);
	share->groups = NULL;
	share->num_groups = 0;
}

void verbs_share_close(struct verbs_share *share)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	give_up(share);
	free(share);
	pthread_setcancelstate(cancel_state, NULL);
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
	atomic_store(&share->epoch, verbs_epoch());
	/* A child that passed for its parent would let go of the parent's holds */
	ret = verbs_epoch_sees_forks() ? verbs_tag_share(share) : EOPNOTSUPP;
	if (ret) {
		share_log(share, WARN, "cannot share the context: %s\n",
			  strerror(ret));
		verbs_share_close(share);
		errno = ret;
		return NULL;
	}
	return share;
}

/* Needs the lock. A forked child has none of its parent's holds. */
struct verbs_share *verbs_share_attach(struct ibv_context *context)
{
	struct verbs_share *share = get_share(context) ?: verbs_share_open(context);

	if (share && atomic_load(&share->epoch) != verbs_epoch()) {
		give_up(share);
		atomic_store(&share->epoch, verbs_epoch());
	}
	atomic_store(&get_sharing(context)->share, share);
	return share;
}

/* Take the lock and the turn, or neither and return NULL with errno. */
struct verbs_share *verbs_share_begin(struct ibv_context *context,
				      int *cancel_state)
{
	struct verbs_share *share;
	int ret;

	*cancel_state = verbs_sharing_lock(context);
	share = verbs_share_attach(context);
	ret = share ? verbs_turn_take(share) : errno;
	if (!ret)
		return share;
	verbs_sharing_unlock(context, *cancel_state);
	errno = ret;
	return NULL;
}

void verbs_share_end(struct verbs_share *share, int cancel_state)
{
	verbs_turn_give(share);
	verbs_sharing_unlock(share->context, cancel_state);
}
