// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Which kernel context a lock is about.
 *
 * All contexts of a device lock the same inode, so each has an id, announced by
 * a tag: a mark that ends at share_origin(), and whose length is a salt and the
 * protocol's version. A file cannot read its own locks, so a sharer looks for
 * the one tag that its lease sees and the command fd does not.
 *
 * Whoever has a lease stores the id's top bits as the file's F_SETSIG number,
 * which uverbs never uses. That shortens the next search, and tells the founder
 * that it is not alone.
 */
#define _GNU_SOURCE
#include <errno.h>

#include "share.h"

#define NUM_IDS (1U << 16)
#define IDS_PER_BUCKET 1024
#define VERSION_BITS 8
#define NUM_SALTS (1U << (SHARE_TAG_SHIFT - 1 - VERSION_BITS))
#define TAG_ATTEMPTS 16

static void choose_id(struct verbs_share *share)
{
	static unsigned int generation;
	static uint64_t state;

	if (!state || generation != verbs_share_generation)
		state += verbs_nonce();
	generation = verbs_share_generation;
	state = state * 0x9e3779b97f4a7c15ULL + 1;
	share->id = (state >> 48) % NUM_IDS;
	share->salt = (state >> 28) % NUM_SALTS;
}

/*
 * Tag the context. A founder also shows its presence, and marks its first PD:
 * that is mostly handle 0, which takes no call of its own.
 */
int verbs_tag_make(struct verbs_share *share, const uint32_t *first_pd)
{
	int async_fd = share->context->async_fd;
	struct verbs_range tag;
	int i, ret = EAGAIN;

	for (i = 0; i < TAG_ATTEMPTS && ret == EAGAIN; i++) {
		choose_id(share);
		tag.end = share_origin(share->id);
		tag.start = tag.end -
			    (share->salt << VERSION_BITS | VERBS_SHARE_VERSION);
		if (!first_pd) {
			ret = share_mark(share, tag, true);
			continue;
		}
		tag.end += !*first_pd;
		ret = verbs_lock(async_fd, F_RDLCK, share_presence(share, 0)) ?:
		      share_mark(share, tag, true);
		if (ret)
			verbs_lock(async_fd, F_UNLCK, share_presence(share, 0));
	}
	if (!ret && first_pd && *first_pd)
		share_mark(share, share_pd_mark(share, *first_pd), true);
	return ret;
}

/* Search the ids from first up to end. Returns the tag's length, or 0. */
static uint32_t search(struct verbs_share *share, uint64_t first, uint64_t end)
{
	struct verbs_range tag = { first << SHARE_TAG_SHIFT,
				   end << SHARE_TAG_SHIFT };
	uint64_t id, next;

	if (!verbs_lock_find(share->lease, &tag))
		return 0;
	id = tag.start >> SHARE_TAG_SHIFT;
	/* Some other program's lock may cover many ids */
	next = ((tag.end - 1) >> SHARE_TAG_SHIFT) + 1;
	tag = (struct verbs_range){ id << SHARE_TAG_SHIFT, share_origin(id) };
	/* Look again, or a context that has just ended would pass for ours */
	if (!verbs_is_locked(share->cmd_fd, tag) &&
	    verbs_lock_find(share->lease, &tag)) {
		share->id = id;
		return tag.end - tag.start;
	}
	return search(share, first, id) ?: search(share, next, end);
}

int verbs_tag_find(struct verbs_share *share)
{
	int bucket = fcntl(share->cmd_fd, F_GETSIG);
	uint32_t length;

	if (bucket > 0)
		length = search(share, (bucket - 1) * IDS_PER_BUCKET,
				bucket * IDS_PER_BUCKET);
	else
		length = search(share, 0, NUM_IDS);
	if (!length)
		return EOPNOTSUPP;
	share->salt = length >> VERSION_BITS;
	return length % (1U << VERSION_BITS) == VERBS_SHARE_VERSION ? 0 : EPROTO;
}

/* This must come before the caller's first hold. */
int verbs_tag_publish(struct verbs_share *share)
{
	if (fcntl(share->cmd_fd, F_SETSIG, share->id / IDS_PER_BUCKET + 1))
		return errno;
	return 0;
}

bool verbs_tag_is_published(int fd)
{
	return fcntl(fd, F_GETSIG) > 0;
}

/* Are both fds one open file? The buckets often settle it more cheaply. */
bool verbs_share_same_context(int a, int b)
{
	int bucket;

	if (a == b)
		return true;
	/* A bucket may be published at any moment, but only once */
	bucket = fcntl(b, F_GETSIG);
	if (fcntl(a, F_GETSIG) != bucket && fcntl(b, F_GETSIG) == bucket)
		return false;
	return verbs_same_open_file(a, b);
}
