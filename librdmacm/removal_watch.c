// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A thread that notices removals, under RDMAV_ALLOW_DISASSOC_DESTROY.
 *
 * A driver that cannot disassociate waits until its device is closed, and tells
 * only the ids that are bound to it. Nobody hears of that in a process that has
 * no such id, or that is waiting for a completion.
 *
 * The thread looks at sysfs, because uevents and inotify on the device node do
 * not reach every container.
 */
#include <config.h>

#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
#include <sys/stat.h>

#include <ccan/array_size.h>
#include <infiniband/driver.h>
#include <infiniband/lifetime.h>

#include "cma.h"
#include "removal_watch.h"

#define INTERVAL_US 250000

enum watch_state {
	STOPPED,
	RUNNING,
	/* A context was opened that the current check may not see */
	NEEDED,
};

static _Atomic(enum watch_state) state;
static pthread_mutex_t check_lock = PTHREAD_MUTEX_INITIALIZER;

static bool needs_watching(struct ibv_device *device)
{
	static const char *const disassociating[] = { "hns", "irdma", "mlx4",
						      "mlx5" };
	size_t i;

	if (!verbs_allows_disassoc_destroy())
		return false;
	for (i = 0; i < ARRAY_SIZE(disassociating); i++)
		if (!strcmp(verbs_get_device(device)->ops->name,
			    disassociating[i]))
			return false;
	return true;
}

/* A process that can no longer see sysfs, as after chroot(), has lost nothing. */
bool ucma_surely_removed(struct ibv_device *device, ino_t sysfs_ino)
{
	char path[sizeof(device->dev_path)];
	struct stat st;

	if (!sysfs_ino)
		return false;
	if (!stat(device->dev_path, &st))
		return st.st_ino != sysfs_ino;
	memcpy(path, device->dev_path, sizeof(path));
	return errno == ENOENT && !stat(dirname(path), &st);
}

/* A main() that ends in pthread_exit() leaves the exit to the last thread. */
static bool is_last_thread(void)
{
	struct stat st;

	/* The links are ".", "..", this thread, and main's, which has no exe */
	return !stat("/proc/self/task", &st) && st.st_nlink == 4 &&
	       stat("/proc/self/exe", &st) && errno == ENOENT;
}

static void *watch(void *arg)
{
	enum watch_state running;
	bool any_open;

	pthread_detach(pthread_self());
	do {
		usleep(INTERVAL_US);
		running = RUNNING;
		state = running;
		pthread_mutex_lock(&check_lock);
		any_open = ucma_check_devices();
		pthread_mutex_unlock(&check_lock);
	} while ((any_open && !is_last_thread()) ||
		 !atomic_compare_exchange_strong(&state, &running, STOPPED));
	return NULL;
}

/* A program with one thread of its own must find no lock held in its child. */
static void before_fork(void)
{
	pthread_mutex_lock(&check_lock);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&check_lock);
}

static void after_fork_in_child(void)
{
	state = STOPPED;
	after_fork();
}

static void register_fork_handlers(void)
{
	pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

/* If the thread cannot be had, the next call tries again. */
void ucma_watch_device(struct ibv_device *device)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	sigset_t all, old;
	pthread_t thread;

	if (!needs_watching(device) ||
	    atomic_exchange(&state, NEEDED) != STOPPED)
		return;

	/* After libibverbs' handlers, whose locks a check takes inside ours */
	pthread_once(&once, register_fork_handlers);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	if (pthread_create(&thread, NULL, watch, NULL))
		state = STOPPED;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

void ucma_watch_qp(struct ibv_qp *qp)
{
	if (needs_watching(qp->context->device))
		verbs_qp_allow_flush(qp);
}
