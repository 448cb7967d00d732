// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Sharing a context whose creator speaks version 1.
 *
 * Tags, turns, holds and the ledger are in the same places, and a read mark on
 * a PD also means that its creator has let go. Version 1 differs in how it
 * finds the slots, and in their sign of life: a lock on the one inode behind
 * all eventfds and async fds. We keep to its rules there, so that old and new
 * importers each spare the other's objects, and reclaim them once it is dead.
 */
#include <errno.h>
#include <unistd.h>
#include <sys/eventfd.h>

#include "share.h"

static struct verbs_range presence(struct verbs_share *share, uint32_t slot)
{
	return share_v1_presence(share->id, share->tag_length, slot);
}

bool verbs_v1_is_alive(struct verbs_share *share, uint32_t slot)
{
	return verbs_is_locked(share->context->async_fd, presence(share, slot));
}

static int take_slot(struct verbs_share *share, int fd)
{
	uint32_t slot = 1;
	int ret;

	/* Were the lock invisible, the others would take us for dead */
	if (!verbs_same_inode(fd, share->context->async_fd))
		return EOPNOTSUPP;
	while (verbs_v1_is_alive(share, slot) ||
	       verbs_is_locked(share_fd(share), share_entries(share->id, slot)))
		if (++slot == SHARE_NUM_SLOTS)
			return EUSERS;

	/* An old creator reclaims in its dealloc only if it finds the census mark */
	ret = verbs_lock(fd, F_RDLCK, presence(share, slot)) ?:
	      share_mark(share, share_byte(share->id, SHARE_V1_CENSUS, 0), true) ?:
	      share_mark(share, share_byte(share->id, SHARE_V1_SLOTS, slot), true);
	if (!ret)
		share->slot = slot;
	return ret;
}

int verbs_v1_enrol(struct verbs_share *share)
{
	int fd = verbs_hide_fd(eventfd(0, EFD_CLOEXEC));
	int ret = fd < 0 ? errno : take_slot(share, fd);

	if (!ret)
		share->lease->presence = fd;
	else if (fd >= 0)
		close(fd);
	return ret;
}

/* Without this hold, an old importer takes the PD for its dead creator's. */
void verbs_v1_hold_new_pd(struct verbs_object *object)
{
	int cancel_state = verbs_sharing_lock(object->context);

	verbs_share_hold(get_sharing(object->context)->share, SHARE_V1_CREATOR,
			 *object->handle, &object->hold);
	verbs_sharing_unlock(object->context, cancel_state);
}
