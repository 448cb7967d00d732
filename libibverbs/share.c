// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A process's part in a shared kernel context: its lease and its holds.
 */
#define _GNU_SOURCE
#include <config.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <sys/eventfd.h>

#include "share.h"

struct hold {
	cl_map_item_t item;
	unsigned int count;
};

pthread_mutex_t verbs_share_lock = PTHREAD_MUTEX_INITIALIZER;
unsigned int verbs_share_generation;
atomic_uint verbs_share_forks;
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
	share->founder = false;
	while (!cl_is_qmap_empty(&share->holds))
		drop_hold(share, cl_qmap_head(&share->holds));
}

/*
 * A child gets the async fd, and would keep a dead founder present. If there is
 * no other place for the lock, that can only delay the end of a PD.
 */
static void move_presence(struct verbs_share *share)
{
	int async_fd = share->context->async_fd;
	int token = eventfd(0, EFD_CLOEXEC);

	if (token < 0)
		return;
	if (!verbs_same_inode(token, async_fd) ||
	    verbs_lock(token, F_RDLCK, share_presence(share, 0))) {
		close(token);
		return;
	}
	verbs_lock(async_fd, F_UNLCK, share_presence(share, 0));
	share->token = token;
}

/* This runs before the handler of objects.c, whose locks nest inside ours. */
static void before_fork(void)
{
	struct verbs_share *share;

	pthread_mutex_lock(&verbs_share_lock);
	verbs_share_forks++;
	list_for_each(&shares, share, entry)
		if (share->founder && share->token < 0)
			move_presence(share);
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
		share->present &= share->token < 0;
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
	if (share->lease >= 0)
		close(share->lease);

	/* A container's own node has its own locks. This way is much slower. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", share->cmd_fd);
	share->lease = open(path, O_RDWR | O_CLOEXEC);
	if (share->lease >= 0)
		return 0;
	return errno == ENOENT ? ret : errno;
}

static struct verbs_share *new_share(struct ibv_context *context, int fd)
{
	struct verbs_share *share = malloc(sizeof(*share));

	if (!share)
		return NULL;
	*share = (struct verbs_share){
		.context = context, .cmd_fd = fd, .lease = -1, .token = -1
	};
	cl_qmap_init(&share->holds);
	list_add_tail(&shares, &share->entry);
	return share;
}

/* For a context that no other process can have tagged. */
struct verbs_share *verbs_share_found(struct ibv_context *context,
				      uint32_t first_pd)
{
	struct verbs_share *share = new_share(context, context->cmd_fd);

	if (!share)
		return NULL;
	if (verbs_tag_make(share, &first_pd)) {
		verbs_share_close(share);
		return NULL;
	}
	share->founder = true;
	share->present = true;
	return share;
}

/* Take part in fd's kernel context, which is on the same device as context. */
struct verbs_share *verbs_share_open(struct ibv_context *context, int fd,
				     bool may_tag)
{
	struct verbs_share *share = new_share(context, fd);
	int ret;

	if (!share)
		return NULL;
	ret = open_lease(share);
	if (!ret && may_tag && !verbs_tag_is_published(fd))
		ret = verbs_tag_make(share, NULL);
	else if (!ret)
		ret = verbs_tag_find(share);
	if (!ret)
		ret = verbs_tag_publish(share);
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

	ret = verbs_tag_publish(sharing->share) ?: open_lease(sharing->share);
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
