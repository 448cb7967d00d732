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

#include "share.h"

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

static struct verbs_mutex lock;
/* Each is a mapping of its own */
static struct verbs_lease *_Atomic leases;
static pthread_t loader;
static _Atomic clockid_t loading_thread;

static void *map_page(size_t size)
{
	void *page = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return page == MAP_FAILED ? NULL : page;
}

static void __attribute__((constructor)) note_loading_thread(void)
{
	loader = pthread_self();
	loading_thread = verbs_thread();
}

/* After daemon() the loader has a new id, and a worker may be given the old. */
struct verbs_origin verbs_origin(void)
{
	if (pthread_equal(loader, pthread_self()))
		loading_thread = verbs_thread();
	return (struct verbs_origin){ verbs_thread(), loading_thread };
}

/*
 * Whether this process was forked from the one that had these threads. A
 * program that has not shared yet has no epoch, so they are the only evidence.
 * If both have ended the answer is yes, and the caller then destroys nothing.
 */
bool verbs_descends_from(struct verbs_origin origin)
{
	return !verbs_thread_is_ours(origin.thread) &&
	       !verbs_thread_is_ours(origin.loader);
}

static void close_fds(struct verbs_lease *lease)
{
	if (lease->fd >= 0)
		close(lease->fd);
	lease->fd = -1;
	if (lease->presence >= 0)
		close(lease->presence);
	lease->presence = -1;
}

/* The program's own handler may have run first, and opened a lease here. */
static void after_fork_in_child(void)
{
	int saved_errno = errno, state;
	struct verbs_lease *lease;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	for (lease = leases; lease; lease = lease->next)
		if (lease->epoch != verbs_epoch())
			close_fds(lease);
	pthread_setcancelstate(state, NULL);
	errno = saved_errno;
}

/* Two threads may both register the handler, which does no harm. */
int verbs_lease_guard_forks(void)
{
	static atomic_bool registered;
	int ret = registered ? 0 : pthread_atfork(NULL, NULL, after_fork_in_child);

	if (!ret)
		registered = true;
	return ret;
}

/* A program that has closed stdin expects to get descriptor 0 next. */
int verbs_hide_fd(int fd)
{
	int moved;

	if (fd < 0 || fd > STDERR_FILENO)
		return fd;
	moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	close(fd);
	if (moved < 0)
		errno = EMFILE;
	return moved;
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
	int fd = verbs_hide_fd(reopen_node(context));
	struct verbs_lease *lease = fd < 0 ? NULL : map_page(sizeof(*lease));

	if (!lease) {
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	lease->epoch = verbs_epoch();
	lease->fd = fd;
	lease->presence = -1;
	verbs_mutex_lock(&lock);
	lease->next = leases;
	leases = lease;
	verbs_mutex_unlock(&lock);
	return lease;
}

void verbs_lease_close(struct verbs_lease *lease)
{
	struct verbs_lease *before;

	verbs_mutex_lock(&lock);
	if (leases == lease)
		leases = lease->next;
	for (before = leases; before; before = before->next)
		if (before->next == lease)
			before->next = lease->next;
	verbs_mutex_unlock(&lock);

	/* A child that was forked just as the lease was opened still has it */
	if (lease->epoch == verbs_epoch())
		verbs_lock(lease->fd, F_UNLCK, (struct verbs_range){ 0, INT64_MAX });
	close_fds(lease);
	munmap(lease, sizeof(*lease));
}
