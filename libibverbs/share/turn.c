// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The turn, which one process of a kernel context has at a time.
 */
#include <errno.h>

#include "internal.h"

int verbs_share_lease(struct verbs_share *share)
{
	if (!share->lease)
		share->lease = verbs_lease_open(share->context);
	return share->lease ? 0 : errno;
}

/*
 * A creator that is chrooted or out of descriptors has no lease, so it takes a
 * lock of the process. That ends early if another thread closes any fd of the
 * node, so such a creator reclaims nothing.
 */
static int lock_turn(struct verbs_share *share, short type)
{
	return verbs_lock_wait(share->lease ? share->lease->fd : share_fd(share),
			       !share->lease, type, share->turn);
}

/* The lock's random length shows the waiters when it has changed hands. */
int verbs_turn_take_at(struct verbs_share *share, uint64_t start)
{
	int ret;

	verbs_share_lease(share);
	share->turn = (struct verbs_range){ start, start + 1 + verbs_nonce() };
	ret = lock_turn(share, F_WRLCK);
	if (ret)
		share_log(share, WARN, "cannot get a turn: %s\n", strerror(ret));
	return ret;
}

int verbs_turn_take(struct verbs_share *share)
{
	return verbs_turn_take_at(share, share_area(share->id, SHARE_TURN).start);
}

/* Waiters give up on a holder whose lock stays the same, as if it were stopped. */
void verbs_turn_progress(struct verbs_share *share)
{
	time_t now = time(NULL);

	if (now == share->turn_grown)
		return;
	share->turn_grown = now;
	share->turn.end++;
	lock_turn(share, F_WRLCK);
}

void verbs_turn_give(struct verbs_share *share)
{
	lock_turn(share, F_UNLCK);
}
