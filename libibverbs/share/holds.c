// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A process's holds on what it has imported. A file's locks do not nest, so
 * each has a count.
 */
#include <errno.h>
#include <stdlib.h>

#include "internal.h"

struct verbs_hold {
	struct address_item item;
	struct verbs_range byte;
	unsigned int count;
};

/* The share has a lease, and handle is below SHARE_NUM_PDS. */
int verbs_hold_take(struct verbs_share *share, enum verbs_share_area area,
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
		free(address_map_insert(&share->holds, key, &hold->item,
					address_map_reserve(&share->holds)));
	}
	hold->count++;
	*result = hold;
	return 0;
}

void verbs_hold_drop(struct verbs_share *share, struct verbs_hold *hold)
{
	if (--hold->count)
		return;
	verbs_lock(share->lease->fd, F_UNLCK, hold->byte);
	address_map_remove(&share->holds, &hold->item);
	free(hold);
}

static void free_hold(struct address_item *item)
{
	free(container_of(item, struct verbs_hold, item));
}

/* For a share whose lease has been closed. */
void verbs_holds_forget(struct verbs_share *share)
{
	address_map_destroy(&share->holds, free_hold);
	address_map_init(&share->holds);
}
