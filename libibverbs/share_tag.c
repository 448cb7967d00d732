// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Finding a kernel context's id, or giving it one.
 */
#define _GNU_SOURCE
#include <errno.h>

#include "share.h"

#define TAG_ATTEMPTS 16

/* The one system call that sharing costs a program that never shares. */
bool verbs_is_shared(struct ibv_context *context)
{
	int saved_errno = errno, flags;

	if (get_sharing(context)->share)
		return true;
	if (!get_priv(context)->use_ioctl_write)
		return false;
	/* A sandbox that denies this must not stop an ordinary program */
	flags = fcntl(context->cmd_fd, F_GETFL);
	errno = saved_errno;
	/* Importers of version 1 set the bucket, and no flag */
	if (flags >= 0 && !(flags & SHARE_FLAG_CAPABLE))
		return fcntl(context->cmd_fd, F_GETSIG) > 0;
	return flags >= 0 && flags & SHARE_FLAG_SHARED;
}

/* Search the ids from first up to end. Returns 0, ENOENT or another errno. */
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
		share->tag_length = tag.end - tag.start;
		return 0;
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
		share->tag_length = VERBS_SHARE_VERSION;
		tag.end = share_origin(share->id);
		tag.start = tag.end - share->tag_length;
		ret = share_mark(share, tag, true);
	}
	return ret == EAGAIN ? ENOLCK : ret;
}

static int start_sharing(struct verbs_share *share, int flags)
{
	int ret = verbs_share_take(share, SHARE_TAGGING);

	if (ret)
		return ret == ETIMEDOUT ? ENOLCK : ret;
	ret = find_or_make_tag(share);
	if (!ret && fcntl(share_fd(share), F_SETFL, flags | SHARE_FLAG_SHARED))
		ret = errno;
	verbs_share_give(share, SHARE_TAGGING);
	return ret;
}

/* Set share->id. From here on, the creator destroys no PD without looking. */
int verbs_tag_share(struct verbs_share *share)
{
	int flags = fcntl(share_fd(share), F_GETFL);
	int bucket, ret;

	if (flags < 0)
		return errno;
	if (flags & SHARE_FLAG_CAPABLE && !(flags & SHARE_FLAG_SHARED))
		return start_sharing(share, flags);

	bucket = fcntl(share_fd(share), F_GETSIG);
	if (bucket < 0)
		return errno;
	ret = bucket ? search_bucket(share, bucket) :
		       search(share, 0, SHARE_NUM_IDS);
	if (ret)
		return ret == ENOENT ? EOPNOTSUPP : ret;
	/* Its creator looks for importers once the bucket is set */
	if (share_is_v1(share))
		return fcntl(share_fd(share), F_SETSIG,
			     1 + share->id / SHARE_IDS_PER_BUCKET) ? errno : 0;
	return share->tag_length == VERBS_SHARE_VERSION ? 0 : EPROTO;
}
