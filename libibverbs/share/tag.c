// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Finding a kernel context's id, or giving it one.
 */
#define _GNU_SOURCE
#include <errno.h>

#include "internal.h"

#define TAG_ATTEMPTS 16

/* The one system call that sharing costs a program that never shares. */
bool verbs_is_shared(struct ibv_context *context)
{
	int flags;

	if (get_share(context))
		return true;
	if (!get_priv(context)->use_ioctl_write)
		return false;
	/* A sandbox that denies this must not stop an ordinary program */
	flags = fcntl(context->cmd_fd, F_GETFL);
	/* A program may have set the flag itself, but not the bucket */
	return flags >= 0 && flags & SHARE_FLAG_SHARED &&
	       fcntl(context->cmd_fd, F_GETSIG);
}

/* Search the ids from first up to end. ENOENT if none has our tag. */
static int search(struct verbs_share *share, uint64_t first, uint64_t end)
{
	struct verbs_range tag = { first << SHARE_TAG_SHIFT,
				   end << SHARE_TAG_SHIFT };
	int ret = verbs_find_lock(share_fd(share), &tag);
	uint64_t id, next;

	if (ret < 0 || ret == F_UNLCK)
		return ret < 0 ? errno : ENOENT;
	id = tag.start >> SHARE_TAG_SHIFT;
	/* Some other program's lock may cover many ids */
	next = ((tag.end - 1) >> SHARE_TAG_SHIFT) + 1;
	tag = (struct verbs_range){ id << SHARE_TAG_SHIFT, share_origin(id) };
	/*
	 * Look for another file's lock before and after. Otherwise the tag of a
	 * context that opens or closes meanwhile could be taken for ours.
	 */
	if (!verbs_others_lock(share_fd(share), tag) &&
	    verbs_find_lock(share_fd(share), &tag) == F_WRLCK &&
	    !verbs_others_lock(share_fd(share), tag)) {
		share->id = id;
		return tag.end - tag.start == VERBS_SHARE_VERSION ? 0 : EPROTO;
	}
	ret = search(share, first, id);
	return ret == ENOENT ? search(share, next, end) : ret;
}

static int search_bucket(struct verbs_share *share, int bucket)
{
	return search(share, (bucket - 1) * SHARE_IDS_PER_BUCKET,
		      bucket * SHARE_IDS_PER_BUCKET);
}

/* The bucket comes first, so that a kill leaves no tag outside it. */
static int find_or_make_tag(struct verbs_share *share)
{
	int bucket = fcntl(share_fd(share), F_GETSIG);
	struct verbs_range tag;
	int i, ret;

	if (!bucket) {
		bucket = 1 + verbs_nonce() % (SHARE_NUM_IDS / SHARE_IDS_PER_BUCKET);
		if (fcntl(share_fd(share), F_SETSIG, bucket))
			return errno;
	}
	ret = bucket < 0 ? errno : search_bucket(share, bucket);

	for (i = 0; i < TAG_ATTEMPTS && (ret == ENOENT || ret == EAGAIN); i++) {
		share->id = (bucket - 1) * SHARE_IDS_PER_BUCKET +
			    verbs_nonce() % SHARE_IDS_PER_BUCKET;
		tag.end = share_origin(share->id);
		tag.start = tag.end - VERBS_SHARE_VERSION;
		ret = share_mark(share, tag, true);
	}
	return ret == EAGAIN ? ENOLCK : ret;
}

static int start_sharing(struct verbs_share *share, int flags)
{
	int ret = verbs_turn_take_at(share, SHARE_TAGGING);

	if (ret)
		return ret == ETIMEDOUT ? ENOLCK : ret;
	ret = find_or_make_tag(share);
	if (!ret && fcntl(share_fd(share), F_SETFL, flags | SHARE_FLAG_SHARED))
		ret = errno;
	verbs_turn_give(share);
	return ret;
}

/* Set share->id. From here on, the creator destroys no PD without looking. */
int verbs_tag_share(struct verbs_share *share)
{
	int flags = fcntl(share_fd(share), F_GETFL);
	int bucket = fcntl(share_fd(share), F_GETSIG);
	int ret;

	if (flags < 0 || bucket < 0)
		return errno;
	if ((flags & SHARE_FLAG_CAPABLE) != SHARE_FLAG_CAPABLE) {
		/* Version 2's creators set a part of the flag; version 1's a tag */
		if (flags & SHARE_FLAG_CAPABLE)
			return EPROTO;
		ret = search(share, 0, SHARE_NUM_IDS);
		return ret == ENOENT ? EOPNOTSUPP : ret ?: EPROTO;
	}
	ret = bucket && flags & SHARE_FLAG_SHARED ? search_bucket(share, bucket) :
						    ENOENT;
	return ret == ENOENT ? start_sharing(share, flags) : ret;
}
