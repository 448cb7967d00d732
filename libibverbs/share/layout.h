/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * The protocol by which processes share a kernel context: what they store, and
 * where. Processes of different releases meet here, so any change to a place or
 * to its meaning needs a new VERBS_SHARE_VERSION. Only tags keep their form in
 * every version.
 *
 * The creator stores nothing until somebody imports. From then on the state is
 * a set of byte-range locks on the device node, of two kinds:
 *
 * A "mark" is a lock through the command fd. All sharers have that one open
 * file, so a mark lasts as long as the kernel context.
 *
 * A "hold" is a lock through a lease, which is a process's private open of the
 * node, so a hold ends with its process.
 */
#ifndef IB_SHARE_LAYOUT_H
#define IB_SHARE_LAYOUT_H

#include "file_locks.h"

#define VERBS_SHARE_VERSION 3

/*
 * Flags of the command fd, which mean nothing to the device. Only open() can
 * set CAPABLE: it says that the creator tests SHARED before it destroys a PD.
 * The first importer sets SHARED. O_SYNC includes O_DSYNC, which was version 2's
 * CAPABLE, and O_APPEND keeps that version's importers from making a tag.
 */
#define SHARE_FLAG_CAPABLE O_SYNC
#define SHARE_FLAG_SHARED O_NONBLOCK
#define SHARE_OPEN_FLAGS (SHARE_FLAG_CAPABLE | O_APPEND)

/*
 * All contexts of a device lock the same inode, so each has an id. Its tag is a
 * write mark that ends at share_origin(id); the low bits of its length are the
 * version. The command fd's F_SETSIG number, which uverbs never uses, is
 * 1 + id / SHARE_IDS_PER_BUCKET, to shorten the search for the tag.
 */
#define SHARE_NUM_IDS (1U << 16)
#define SHARE_IDS_PER_BUCKET 1024
#define SHARE_TAG_SHIFT 28
#define SHARE_VERSION_BITS 8
/* Held while a tag is made, so that no context gets two */
#define SHARE_TAGGING (VERBS_LOCK_SCRATCH - (1ULL << 33))

static inline uint64_t share_origin(uint64_t id)
{
	return (2 * id + 1) << (SHARE_TAG_SHIFT - 1);
}

/* A read mark here says that the PD's creator has released it. */
#define SHARE_NUM_PDS (1U << (SHARE_TAG_SHIFT - 1))

static inline struct verbs_range share_released(uint32_t id, uint32_t handle)
{
	return verbs_byte(share_origin(id) + handle);
}

/* Above all tags, each id has 16 areas. */
#define SHARE_ID_SHIFT 44
#define SHARE_AREA_SHIFT 40

enum verbs_share_area {
	/* Write hold, whose length changes while its holder makes progress */
	SHARE_TURN,
	/* Read hold, by handle: a process has imported the PD */
	SHARE_IMPORTED,
	/* Read hold, by handle: a process has imported the MR or DM */
	SHARE_KEPT,
	/* Mark, by slot: an importer has it, or has left entries in it */
	SHARE_ENROLLED,
	/* Write hold, by slot: its importer is alive */
	SHARE_ALIVE,
	/* Mark, by slot and handle: that importer created that object */
	SHARE_LEDGER,
	/* Mark, whose length is the number of tickets given out */
	SHARE_TICKETS,
	/* Mark, by PD and handle: the MR is persistent */
	SHARE_PERSISTENT,
	/*
	 * Mark, by handle and a hash of its keys and range: which MR that was. It
	 * is a read mark, which destroys nothing, until the MR has left the ledger
	 * or its creator's hands, and then a write mark.
	 */
	SHARE_PERSISTENT_KEYS,
};

#define SHARE_NUM_SLOTS (1U << 16)
/* The low bits of an index in SHARE_LEDGER, which are the handle */
#define SHARE_LEDGER_BITS 24
/* The same in SHARE_PERSISTENT */
#define SHARE_PERSISTENT_BITS 20

static inline struct verbs_range share_range(uint32_t id,
					     enum verbs_share_area area,
					     uint64_t index, uint64_t length)
{
	uint64_t start = (id + 1ULL) << SHARE_ID_SHIFT |
			 (uint64_t)area << SHARE_AREA_SHIFT | index;

	return (struct verbs_range){ start, start + length };
}

static inline struct verbs_range
share_byte(uint32_t id, enum verbs_share_area area, uint64_t index)
{
	return share_range(id, area, index, 1);
}

static inline struct verbs_range share_area(uint32_t id,
					    enum verbs_share_area area)
{
	return share_range(id, area, 0, 1ULL << SHARE_AREA_SHIFT);
}

/* All that a slot's importer has in the ledger. */
static inline struct verbs_range share_entries(uint32_t id, uint64_t slot)
{
	return share_range(id, SHARE_LEDGER, slot << SHARE_LEDGER_BITS,
			   1U << SHARE_LEDGER_BITS);
}

static inline struct verbs_range share_entry(uint32_t id, uint64_t slot,
					     uint32_t handle)
{
	return verbs_byte(share_entries(id, slot).start + handle);
}

/* The marks of a PD's persistent MRs. */
static inline struct verbs_range share_persistent(uint32_t id, uint64_t pd_handle)
{
	return share_range(id, SHARE_PERSISTENT, pd_handle << SHARE_PERSISTENT_BITS,
			   1U << SHARE_PERSISTENT_BITS);
}

/*
 * The multicast groups of importers' QPs lie above all areas, by id, slot and
 * place. A group is its GID, its LID and the QP's handle, in words of 24 bits.
 * Each word is a mark: its offset has the low 12 bits, and its length the rest.
 */
#define SHARE_NUM_GROUPS (1U << 14)
#define SHARE_GROUP_SHIFT 16
#define SHARE_WORD_SHIFT 13

static inline struct verbs_range share_groups(uint64_t id, uint64_t slot,
					      uint64_t first, uint64_t count)
{
	uint64_t start = (2ULL << 60) + (id << 46 | slot << 30) +
			 (first << SHARE_GROUP_SHIFT);

	return (struct verbs_range){ start, start + (count << SHARE_GROUP_SHIFT) };
}

#endif
