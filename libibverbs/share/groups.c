// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The multicast groups of importers' QPs.
 *
 * The kernel destroys no QP that is in a group, and does not say which groups
 * those are. So an importer lists a group before it attaches, and unlists it
 * after it has detached.
 */
#include <errno.h>
#include <stdlib.h>

#include "internal.h"

#define NUM_WORDS 7

/* What the words hold. A handle's three low bytes are all that the ledger has. */
struct verbs_group {
	uint8_t gid[16];
	uint8_t lid[2];
	uint8_t handle[3];
	bool listed;
};

static struct verbs_range word_space(struct verbs_range place, unsigned int word)
{
	uint64_t start = place.start + (word << SHARE_WORD_SHIFT);

	return (struct verbs_range){ start, start + (1U << SHARE_WORD_SHIFT) };
}

static void write_group(struct verbs_share *share, struct verbs_range place,
			const struct verbs_group *group)
{
	const uint8_t *bytes = (const uint8_t *)group;
	struct verbs_range mark;
	uint32_t word, i;

	for (i = 0; i < NUM_WORDS; i++, bytes += 3) {
		word = bytes[0] | bytes[1] << 8 | bytes[2] << 16;
		mark.start = word_space(place, i).start + (word & 0xfff);
		mark.end = mark.start + 1 + (word >> 12);
		share_mark(share, mark, true);
	}
}

/* False if its importer was killed before it had written every word. */
static bool read_group(struct verbs_share *share, struct verbs_range place,
		       struct verbs_group *group)
{
	uint8_t *bytes = (uint8_t *)group;
	struct verbs_range mark;
	uint32_t word, i;

	for (i = 0; i < NUM_WORDS; i++) {
		mark = word_space(place, i);
		if (verbs_find_lock(share_fd(share), &mark) != F_WRLCK)
			return false;
		word = (mark.start & 0xfff) | (mark.end - mark.start - 1) << 12;
		*bytes++ = word;
		*bytes++ = word >> 8;
		*bytes++ = word >> 16;
	}
	return true;
}

/* The group's place or else a free one; NULL if there is no room. */
static struct verbs_group *find_place(struct verbs_share *share,
				      const struct verbs_group *group)
{
	struct verbs_group *unused = NULL, *groups = share->groups, *grown;
	size_t i;

	for (i = 0; i < share->num_groups; i++) {
		if (!memcmp(&groups[i], group, sizeof(*group)))
			return &groups[i];
		if (!groups[i].listed)
			unused = &groups[i];
	}
	if (unused || i == SHARE_NUM_GROUPS)
		return unused;
	/* A child that another thread forks meanwhile frees what it finds here */
	share->groups = NULL;
	grown = realloc(groups, (i + 1) * sizeof(*groups));
	share->groups = grown ?: groups;
	if (!grown)
		return NULL;
	grown[i] = (struct verbs_group){};
	share->num_groups++;
	return &grown[i];
}

/* ibv_attach_mcast() or ibv_detach_mcast(), in an enrolled importer. */
int verbs_attach_listed(struct ibv_qp *qp, const union ibv_gid *gid,
			uint16_t lid, bool attach)
{
	const struct verbs_context_ops *ops = get_priv(qp->context)->provider_ops;
	struct verbs_group group = {
		.lid = { lid & 0xff, lid >> 8 },
		.handle = { qp->handle & 0xff, qp->handle >> 8 & 0xff,
			    qp->handle >> 16 & 0xff },
		.listed = true,
	};
	int cancel_state = verbs_sharing_lock(qp->context), ret;
	struct verbs_share *share = get_share(qp->context);
	struct verbs_range place = {};
	struct verbs_group *entry;
	bool was_listed;

	memcpy(group.gid, gid->raw, sizeof(group.gid));
	entry = find_place(share, &group);
	was_listed = entry && entry->listed;
	if (entry)
		place = share_groups(share->id, atomic_load(&share->slot),
				     entry - share->groups, 1);
	if (entry && attach && !was_listed) {
		*entry = group;
		write_group(share, place, entry);
	}

	ret = attach ? ops->attach_mcast(qp, gid, lid) :
		       ops->detach_mcast(qp, gid, lid);

	if (entry && (attach ? ret && !was_listed : !ret) &&
	    !share_mark(share, place, false))
		entry->listed = false;
	verbs_sharing_unlock(qp->context, cancel_state);
	return ret;
}

static void detach_group(struct verbs_share *share, uint32_t slot,
			 const struct verbs_group *group)
{
	struct ibv_qp qp = {
		.context = share->context,
		.handle = group->handle[0] | group->handle[1] << 8 |
			  group->handle[2] << 16,
	};
	union ibv_gid gid;

	memcpy(gid.raw, group->gid, sizeof(gid.raw));
	/* The importer may have attached a QP that is not its own */
	if (verbs_is_locked(share_fd(share), share_entry(share->id, slot, qp.handle)))
		ibv_cmd_detach_mcast(&qp, &gid, group->lid[0] | group->lid[1] << 8);
}

/* The caller has the turn, and the slot's importer is dead. */
void verbs_detach_groups(struct verbs_share *share, uint32_t slot)
{
	struct verbs_range all = share_groups(share->id, slot, 0, SHARE_NUM_GROUPS);
	struct verbs_range found = all, place;
	struct verbs_group group;

	while (verbs_first_lock(share_fd(share), &found) == F_WRLCK) {
		place = share_groups(share->id, slot,
				     (found.start - all.start) >> SHARE_GROUP_SHIFT, 1);
		if (read_group(share, place, &group))
			detach_group(share, slot, &group);
		share_mark(share, place, false);
		verbs_turn_progress(share);
		found = (struct verbs_range){ place.end, all.end };
	}
}
