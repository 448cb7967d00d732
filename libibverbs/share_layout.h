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

#define VERBS_SHARE_VERSION 2

/*
 * Flags of the command fd, which mean nothing to the device. Only open() can
 * set the first: it says that the creator tests the second before it destroys
 * a PD. The first importer sets the second.
 */
#define SHARE_FLAG_CAPABLE O_DSYNC
#define SHARE_FLAG_SHARED O_APPEND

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
	/* Write hold, of a random length: one import or reclaim at a time */
	SHARE_TURN = 0,
	/* Read hold, by handle: a process has imported the PD */
	SHARE_IMPORTED = 2,
	/* Mark, by slot and handle: that importer created that object */
	SHARE_LEDGER = 5,
	/* Read hold, by handle: a process has imported the MR or DM */
	SHARE_KEPT = 6,
	/* Write hold, by slot: its importer is alive */
	SHARE_ALIVE = 7,
	/* Mark, whose length is the number of tickets given out */
	SHARE_TICKETS = 8,
	/* Mark, by PD and handle: the MR is persistent */
	SHARE_PERSISTENT = 9,
	/* Mark, by handle and a hash of its keys: which MR that was */
	SHARE_PERSISTENT_KEYS = 10,

	/* Version 1 alone uses these; see share_v1.c */
	SHARE_V1_CREATOR = 1,
	SHARE_V1_CENSUS = 3,
	SHARE_V1_SLOTS = 4,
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

/* Version 1's sign of life, which is on the inode of all eventfds. */
static inline struct verbs_range
share_v1_presence(uint32_t id, uint32_t tag_length, uint32_t slot)
{
	uint64_t salt = tag_length >> SHARE_VERSION_BITS;

	return verbs_byte((salt << 16 | id) << 16 | slot);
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

/* The marks of a PD's persistent MRs. */
static inline struct verbs_range share_persistent(uint32_t id, uint64_t pd_handle)
{
	return share_range(id, SHARE_PERSISTENT, pd_handle << SHARE_PERSISTENT_BITS,
			   1U << SHARE_PERSISTENT_BITS);
}

#endif
