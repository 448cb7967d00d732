// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Leases, and what a fork() does to them.
 *
 * A child that kept its parent's lease open would keep a dead parent's holds
 * alive. So a process that imports gets one fork handler, which closes the
 * leases in the child. It takes no lock and reads no heap: the fork may come
 * from a signal handler, and MADV_DONTFORK may have taken any page of the heap.
 */
#define _GNU_SOURCE
#include <config.h>

#include <errno.h>
#include <stdio.h>
#include <unistd.h>
#include <sys/mman.h>

#include "../own_fd.h"
#include "internal.h"

static struct verbs_mutex lock;
/* The head of the list. Each lease after it is a mapping of its own. */
static struct verbs_lease leases;

static void close_fd(struct verbs_lease *lease)
{
	if (lease->fd >= 0)
		close(lease->fd);
	lease->fd = -1;
}

/* The program's own handler may have run first, and opened a lease here. */
static void after_fork_in_child(void)
{
	int saved_errno = errno, state;
	struct verbs_lease *lease;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	for (lease = atomic_load(&leases.next); lease;
	     lease = atomic_load(&lease->next))
		if (lease->epoch != verbs_epoch())
			close_fd(lease);
	pthread_setcancelstate(state, NULL);
	errno = saved_errno;
}

/* Two threads may both register the handler, which does no harm. */
int verbs_lease_guard_forks(void)
{
	static atomic_bool registered;
	int ret;

	if (atomic_load(&registered))
		return 0;
	ret = pthread_atfork(NULL, NULL, after_fork_in_child);
	if (!ret)
		atomic_store(&registered, true);
	return ret;
}

/* Open the node that cmd_fd is open on. No kernel context is made on it. */
static int reopen_node(struct ibv_context *context)
{
	struct verbs_device *device = verbs_get_device(context->device);
	char path[sizeof(RDMA_CDEV_DIR) + IBV_SYSFS_NAME_MAX + 32];
	int fd, error = EXDEV;

	/* Not open_cdev(), which waits for a missing node to appear */
	snprintf(path, sizeof(path), RDMA_CDEV_DIR "/%s",
		 device->sysfs->sysfs_name);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd >= 0 && verbs_same_inode(fd, context->cmd_fd))
		return fd;
	if (fd >= 0)
		close(fd);
	else if (errno != ENOENT)
		error = errno;

	/* A container's own node has its own locks. This way is much slower. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", context->cmd_fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0 && errno == ENOENT)
		errno = error;
	return fd;
}

struct verbs_lease *verbs_lease_open(struct ibv_context *context)
{
	int fd = above_stdio(reopen_node(context));
	struct verbs_lease *lease;

	if (fd < 0)
		return NULL;
	lease = mmap(NULL, sizeof(*lease), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (lease == MAP_FAILED) {
		close(fd);
		return NULL;
	}
	lease->epoch = verbs_epoch();
	lease->fd = fd;
	verbs_mutex_lock(&lock);
	atomic_store(&lease->next, atomic_load(&leases.next));
	atomic_store(&leases.next, lease);
	verbs_mutex_unlock(&lock);
	return lease;
}

void verbs_lease_close(struct verbs_lease *lease)
{
	struct verbs_lease *before = &leases;

	verbs_mutex_lock(&lock);
	while (atomic_load(&before->next) != lease)
		before = atomic_load(&before->next);
	atomic_store(&before->next, atomic_load(&lease->next));
	verbs_mutex_unlock(&lock);

	/* A child that was forked just as the lease was opened still has it */
	if (lease->epoch == verbs_epoch())
		verbs_lock(lease->fd, F_UNLCK, (struct verbs_range){ 0, INT64_MAX });
	close_fd(lease);
	munmap(lease, sizeof(*lease));
}
