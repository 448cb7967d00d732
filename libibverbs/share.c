// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A process's part in a shared kernel context: its lease and its holds.
 *
 * All contexts of a device lock the same inode, so each has an id. The creator
 * announces it with a tag: a mark at id << 8, whose length is the protocol's
 * version. A file cannot read its own locks, so an importer looks for the one
 * tag that its lease sees and the command fd does not. To keep that search
 * short, the id's top bits are also stored as the file's F_SETSIG number,
 * which uverbs never uses.
 */
#define _GNU_SOURCE
#include <config.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "share.h"

#define TAG_SHIFT 8
#define NUM_BUCKETS 64
#define IDS_PER_BUCKET 1024
#define TAG_ATTEMPTS 16

struct hold {
	cl_map_item_t item;
	unsigned int count;
};

pthread_mutex_t verbs_share_lock = PTHREAD_MUTEX_INITIALIZER;
unsigned int verbs_share_generation;
static LIST_HEAD(shares);

static void drop_hold(struct verbs_share *share, cl_map_item_t *item)
{
	cl_qmap_remove_item(&share->holds, item);
	free(container_of(item, struct hold, item));
}

static void give_up(struct verbs_share *share)
{
	if (share->lease >= 0)
		close(share->lease);
	if (share->token >= 0)
		close(share->token);
	share->lease = -1;
	share->token = -1;
	share->slot = 0;
	while (!cl_is_qmap_empty(&share->holds))
		drop_hold(share, cl_qmap_head(&share->holds));
}

/* This runs before the handler of objects.c, whose locks nest inside ours. */
static void before_fork(void)
{
	pthread_mutex_lock(&verbs_share_lock);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&verbs_share_lock);
}

/* A child with the lease open would keep a dead parent's holds alive. */
static void after_fork_in_child(void)
{
	struct verbs_share *share;

	verbs_share_generation++;
	list_for_each(&shares, share, entry) {
		give_up(share);
		share->inherited = true;
	}
	after_fork();
}

static void register_fork_handlers(void)
{
	pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

void verbs_share_watch_forks(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_fork_handlers);
}

/* Open the node that fd is open on. No kernel context is made on the result. */
static int open_lease(struct verbs_share *share)
{
	struct verbs_device *device = verbs_get_device(share->context->device);
	char path[sizeof(RDMA_CDEV_DIR) + IBV_SYSFS_NAME_MAX + 32];
	int ret = EXDEV;

	/* Not open_cdev(), which waits for a missing node to appear */
	snprintf(path, sizeof(path), RDMA_CDEV_DIR "/%s",
		 device->sysfs->sysfs_name);
	share->lease = open(path, O_RDWR | O_CLOEXEC);
	if (share->lease < 0 && errno != ENOENT)
		ret = errno;
	if (share->lease >= 0 && verbs_same_inode(share->lease, share->cmd_fd))
		return 0;
	give_up(share);

	/* A container's own node has its own locks. This way is much slower. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", share->cmd_fd);
	share->lease = open(path, O_RDWR | O_CLOEXEC);
	if (share->lease >= 0)
		return 0;
	return errno == ENOENT ? ret : errno;
}

static int make_tag(struct verbs_share *share)
{
	struct verbs_range tag;
	int i, ret = 0;

	for (i = 0; i < TAG_ATTEMPTS; i++) {
		share->id = (verbs_nonce() + i) % (NUM_BUCKETS * IDS_PER_BUCKET);
		tag.start = (uint64_t)share->id << TAG_SHIFT;
		tag.end = tag.start + VERBS_SHARE_VERSION;
		ret = share_mark(share, tag, true);
		if (ret != EAGAIN)
			break;
	}
	if (!ret && fcntl(share->cmd_fd, F_SETSIG, share->id / IDS_PER_BUCKET + 1))
		ret = errno;
	return ret;
}

struct tag_search {
	struct verbs_share *share;
	uint64_t version;
};

static bool is_our_tag(struct verbs_range tag, void *arg)
{
	struct tag_search *search = arg;

	if (verbs_is_locked(search->share->cmd_fd, tag))
		return false;
	search->share->id = tag.start >> TAG_SHIFT;
	search->version = tag.end - tag.start;
	return true;
}

static int find_tag(struct verbs_share *share, uint64_t bucket)
{
	struct verbs_range tags = {
		bucket * IDS_PER_BUCKET << TAG_SHIFT,
		(bucket + 1) * IDS_PER_BUCKET << TAG_SHIFT,
	};
	struct tag_search search = { .share = share };

	if (!verbs_lock_each(share->lease, tags, is_our_tag, &search))
		return EOPNOTSUPP;
	return search.version == VERBS_SHARE_VERSION ? 0 : EPROTO;
}

/* Take part in fd's kernel context, which is on the same device as context. */
struct verbs_share *verbs_share_open(struct ibv_context *context, int fd,
				     bool may_tag)
{
	int bucket = fcntl(fd, F_GETSIG) - 1;
	struct verbs_share *share;
	int ret;

	if (bucket < 0 && !may_tag) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	share = calloc(1, sizeof(*share));
	if (!share)
		return NULL;
	share->context = context;
	share->cmd_fd = fd;
	share->token = -1;
	cl_qmap_init(&share->holds);
	list_add_tail(&shares, &share->entry);

	ret = open_lease(share);
	if (!ret)
		ret = bucket < 0 ? make_tag(share) : find_tag(share, bucket);
	if (ret) {
		verbs_share_close(share);
		errno = ret;
		return NULL;
	}
	return share;
}

/* The context's own share, with a lease. */
struct verbs_share *verbs_share_attach(struct ibv_context *context,
				       bool may_tag)
{
	struct verbs_sharing *sharing = get_sharing(context);
	int ret;

	if (!sharing->share)
		sharing->share = verbs_share_open(context, context->cmd_fd,
						  may_tag);
	if (!sharing->share || sharing->share->lease >= 0)
		return sharing->share;

	ret = open_lease(sharing->share);
	if (ret) {
		errno = ret;
		return NULL;
	}
	return sharing->share;
}

void verbs_share_close(struct verbs_share *share)
{
	give_up(share);
	list_del(&share->entry);
	free(share);
}

/* Are both fds one open file? The buckets often settle it more cheaply. */
bool verbs_share_same_context(int a, int b)
{
	return a == b || (fcntl(a, F_GETSIG) == fcntl(b, F_GETSIG) &&
			  verbs_same_open_file(a, b));
}

int verbs_share_enter(struct verbs_share *share)
{
	return verbs_lock_wait(share->lease, F_WRLCK,
			       share_byte(share, SHARE_MUTEX, 0));
}

void verbs_share_exit(struct verbs_share *share)
{
	verbs_lock(share->lease, F_UNLCK, share_byte(share, SHARE_MUTEX, 0));
}

static struct hold *find_hold(struct verbs_share *share,
			      struct verbs_range byte)
{
	cl_map_item_t *item = cl_qmap_get(&share->holds, byte.start);

	if (item == cl_qmap_end(&share->holds))
		return NULL;
	return container_of(item, struct hold, item);
}

unsigned int verbs_share_holds(struct verbs_share *share,
			       enum verbs_share_area area, uint32_t handle)
{
	struct hold *hold = find_hold(share, share_byte(share, area, handle));

	return hold ? hold->count : 0;
}

int verbs_share_hold(struct verbs_share *share, enum verbs_share_area area,
		     uint32_t handle)
{
	struct verbs_range byte = share_byte(share, area, handle);
	struct hold *hold = find_hold(share, byte);
	int ret;

	if (!hold) {
		hold = calloc(1, sizeof(*hold));
		if (!hold)
			return ENOMEM;
		ret = verbs_lock_wait(share->lease, F_RDLCK, byte);
		if (ret) {
			free(hold);
			return ret;
		}
		cl_qmap_insert(&share->holds, byte.start, &hold->item);
	}
	hold->count++;
	return 0;
}

void verbs_share_release(struct verbs_share *share, enum verbs_share_area area,
			 uint32_t handle)
{
	struct verbs_range byte = share_byte(share, area, handle);
	struct hold *hold = find_hold(share, byte);

	if (!hold || --hold->count)
		return;
	verbs_lock(share->lease, F_UNLCK, byte);
	drop_hold(share, &hold->item);
}
