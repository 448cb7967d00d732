// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A thread that notices removals, under RDMAV_ALLOW_DISASSOC_DESTROY.
 *
 * A driver that cannot disassociate waits until its device is closed, and tells
 * only the ids that are bound to it. Nobody hears of that in a process that has
 * no such id, or that is waiting for a completion.
 *
 * The thread sleeps on a device monitor. The thread that closes the last watched
 * context destroys that, so that a program which has freed everything finds no
 * descriptor left.
 */
#include <config.h>

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
#include <sys/stat.h>

#include <ccan/array_size.h>
#include <infiniband/driver.h>
#include <infiniband/lifetime.h>
#include <infiniband/monitor.h>

#include "cma.h"
#include "presence.h"
#include "removal_watch.h"

/* How often to flush again, and to see whether the thread is still wanted */
#define INTERVAL_MS 250

enum watch_state {
	STOPPED,
	RUNNING,
	/* A context was opened that the current check may not see */
	RENEWED,
};

static _Atomic(enum watch_state) state;
/* Held by the thread while it holds any other lock, and across fork() */
static pthread_mutex_t check_lock = PTHREAD_MUTEX_INITIALIZER;

/* Guards these two. It is taken inside check_lock and cma.c's lock. */
static pthread_mutex_t monitor_lock = PTHREAD_MUTEX_INITIALIZER;
static struct ibv_device_monitor *monitor;
static unsigned int watched_contexts;

/* Keeps the parent's monitor reachable in a child, for leak checkers */
static struct ibv_device_monitor *inherited_monitor __attribute__((used));

static enum watch_state exchange_state(enum watch_state new)
{
	enum watch_state old = atomic_load(&state);

	while (!atomic_compare_exchange_weak(&state, &old, new))
		;
	return old;
}

static bool needs_watching(struct ibv_device *device)
{
	static const char *const disassociating[] = { "hns", "irdma", "mlx4",
						      "mlx5" };
	size_t i;

	if (!verbs_removal_requested())
		return false;
	for (i = 0; i < ARRAY_SIZE(disassociating); i++)
		if (!strcmp(verbs_get_device(device)->ops->name,
			    disassociating[i]))
			return false;
	return true;
}

/* A main() that ends in pthread_exit() leaves the exit to the last thread. */
static bool is_last_thread(void)
{
	struct stat st;

	/* The links are ".", "..", this thread, and main's, which has no exe */
	return !stat("/proc/self/task", &st) && st.st_nlink == 4 &&
	       stat("/proc/self/exe", &st) && errno == ENOENT;
}

/* Returns whether a device may have been removed since the last call. */
static bool await_removal(void)
{
	struct pollfd wake = { .events = POLLIN };
	struct ibv_device_event event;
	bool removal;

	pthread_mutex_lock(&monitor_lock);
	wake.fd = monitor ? monitor->fd : -1;
	pthread_mutex_unlock(&monitor_lock);
	/* If the monitor is destroyed meanwhile, this only ends early or late. */
	poll(&wake, 1, INTERVAL_MS);

	pthread_mutex_lock(&check_lock);
	pthread_mutex_lock(&monitor_lock);
	removal = !monitor;
	while (monitor && !ibv_get_device_event(monitor, &event))
		removal = true;
	pthread_mutex_unlock(&monitor_lock);
	pthread_mutex_unlock(&check_lock);
	return removal;
}

static bool is_wanted(void)
{
	bool any;

	pthread_mutex_lock(&monitor_lock);
	any = watched_contexts;
	pthread_mutex_unlock(&monitor_lock);
	return any && !is_last_thread();
}

static void *watch(void *arg)
{
	enum watch_state running;
	bool check = false;

	do {
		check |= await_removal();
		running = RUNNING;
		/* The device may have gone before the monitor first saw it. */
		check |= exchange_state(running) == RENEWED;
		if (check) {
			pthread_mutex_lock(&check_lock);
			check = ucma_check_devices();
			pthread_mutex_unlock(&check_lock);
		}
	} while (is_wanted() ||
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

/* After ibv_fork_init() the child may lack heap pages, so this reads none. */
static void after_fork_in_child(void)
{
	atomic_store(&state, STOPPED);
	inherited_monitor = monitor;
	monitor = NULL;
	pthread_mutex_init(&monitor_lock, NULL);
	after_fork();
}

static void register_fork_handlers(void)
{
	pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

/* Without a monitor, as in a chroot, the thread checks at every interval. */
static void start_monitor(void)
{
	pthread_mutex_lock(&monitor_lock);
	if (!monitor) {
		monitor = verbs_create_removal_monitor();
		if (monitor)
			fcntl(monitor->fd, F_SETFL, O_NONBLOCK);
	}
	pthread_mutex_unlock(&monitor_lock);
}

/* If the thread cannot be had, the next call tries again. */
void ucma_watch_device(struct ibv_device *device)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	sigset_t all, old;
	pthread_t thread;

	if (!needs_watching(device) ||
	    exchange_state(RENEWED) != STOPPED)
		return;

	pthread_once(&once, register_fork_handlers);
	start_monitor();
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	if (pthread_create(&thread, NULL, watch, NULL))
		atomic_store(&state, STOPPED);
	else
		pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

void ucma_watch_opened(struct ibv_device *device)
{
	if (!needs_watching(device))
		return;
	pthread_mutex_lock(&monitor_lock);
	watched_contexts++;
	pthread_mutex_unlock(&monitor_lock);
	ucma_watch_device(device);
	/* A thread that has outlived the last monitor needs another. */
	start_monitor();
}

void ucma_watch_closing(struct ibv_device *device)
{
	if (!needs_watching(device))
		return;
	pthread_mutex_lock(&monitor_lock);
	if (!--watched_contexts && monitor) {
		ibv_destroy_device_monitor(monitor);
		monitor = NULL;
	}
	pthread_mutex_unlock(&monitor_lock);
}

void ucma_watch_qp(struct ibv_qp *qp)
{
	if (needs_watching(qp->context->device))
		verbs_qp_allow_flush(qp);
}
