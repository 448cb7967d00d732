// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The master registers the memory, and keeps the acceptor and the workers going.
 * On SIGUSR2 it hands all that to a new master.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "prefork.h"

/* udev may give a device the wanted name this long after it has appeared. */
#define RENAME_MS 5000
/* A process that keeps failing is started no more often than this. */
#define RESTART_MS 1000
#define UPGRADE_SECONDS 30
/* What a new master says when it has the PD: the version of the hand-over */
#define READY 2

/* Times are those of now_ms(). */
#define NEVER INT64_MAX

struct worker {
	/* It stays open after the worker has ended, so a new master sees that too. */
	int link;
	bool ended;
	int64_t restart_at;
};

struct master {
	const struct options *options;
	struct ibv_device_monitor *monitor;
	int signals, store_fd, claim;

	/* The acceptor's queue, which hangs up when that ends, or -1 */
	int queue;
	int64_t acceptor_at;

	/* When to look for the device again, and until when one may be renamed */
	int64_t start_at, rename_until;
	int start_error;
	/* Of a device that has appeared with our name or our GUID, or -1 */
	int index;
	bool has_served;

	/* These are valid while shared.mr is not NULL. */
	struct shared shared;
	struct worker workers[MAX_WORKERS];
	int64_t reclaim_at;
	/* The link to a new master that is starting, or -1 */
	int successor;
	pid_t successor_pid;
};

/* Starts a worker or a master, and returns our end of its link. */
static int start_process(struct master *master, const char *path,
			 const char *role, int end, pid_t *pid)
{
	int fds[FD_WORKER_LINKS + MAX_WORKERS];
	unsigned int i;

	fds[FD_STORE] = master->store_fd;
	fds[FD_COMMAND] = master->shared.pd->context->cmd_fd;
	fds[FD_CLAIM] = master->claim;
	for (i = 0; i < master->options->workers; i++)
		fds[FD_WORKER_LINKS + i] = master->workers[i].link;
	return spawn(path, master->options->argv, role, fds, end, pid);
}

/* A worker runs our binary, even if a newer one has its name by now. */
static void start_worker(struct master *master, unsigned int index)
{
	struct worker *worker = &master->workers[index];
	char role[16];
	pid_t pid;

	snprintf(role, sizeof(role), "%u", index);
	worker->link = start_process(master, "/proc/self/exe", role, FD_CLAIM, &pid);
	worker->ended = false;
	worker->restart_at = now_ms() + RESTART_MS;
}

/* One that hangs has the device open, and would block its removal. */
static void end_successor(struct master *master)
{
	struct pollfd link = { .fd = master->successor };

	if (master->successor < 0)
		return;
	/* Once it has ended, its pid may be another process's. */
	if (!poll(&link, 1, 0))
		kill(master->successor_pid, SIGKILL);
	close(master->successor);
	master->successor = -1;
	printf("master: the new master did not take over; pid %d goes on\n",
	       getpid());
}

/* This is the same whether or not the device is still there. */
static void stop(struct master *master)
{
	unsigned int i, count = master->shared.mr ? master->options->workers : 0;
	char byte;

	end_successor(master);
	for (i = 0; i < count; i++)
		shutdown(master->workers[i].link, SHUT_WR);
	for (i = 0; i < count; i++) {
		while (read(master->workers[i].link, &byte, 1) > 0)
			;
		close(master->workers[i].link);
	}
	release_shared(&master->shared);
}

static bool is_our_device(struct master *master, struct ibv_device_event *event)
{
	if (!master->shared.opened)
		return false;
	if (event->index < 0)
		return !strcmp(event->name, master->shared.opened->device->name);
	return event->index == master->shared.store->device_index;
}

static void take_device_events(struct master *master)
{
	struct ibv_device_event event;

	while (!ibv_get_device_event(master->monitor, &event)) {
		if (event.event_type == IBV_DEVICE_EVENT_ADDED) {
			if (!strcmp(event.name, master->options->device) ||
			    (event.guid && event.guid == master->shared.store->guid))
				master->index = event.index;
			master->start_at = 0;
			master->rename_until = now_ms() + RENAME_MS;
		} else if (is_our_device(master, &event)) {
			stop(master);
			master->start_at = NEVER;
			master->index = -1;
			printf("master: freed all; waiting for %s\n", event.name);
		}
	}
}

/* What a device answers while it is being removed, reset or added */
static bool is_passing(int error)
{
	return error == ENODEV || error == ENXIO || error == EIO;
}

static void start(struct master *master)
{
	const struct options *options = master->options;
	struct shared *shared = &master->shared;
	int error = open_wanted_device(options, shared, master->index);
	unsigned int i;

	/* The monitor tells of a removal only if it has seen the device. */
	if (!error)
		take_device_events(master);
	if (!error)
		error = shared->opened ? register_store(options, shared) : ENODEV;
	if (!error) {
		printf("master: pid %d registered %zu MiB on %s\n", getpid(),
		       options->size >> 20, shared->opened->device->name);
		for (i = 0; i < options->workers; i++)
			start_worker(master, i);
		master->has_served = true;
		master->start_error = ESRCH;
		return;
	}

	release_shared(shared);
	if (error != ESRCH && !is_passing(error) && !master->has_served)
		fail("cannot register the memory on that device", error);
	if (error != master->start_error)
		printf("master: waiting for %s: %s\n", options->device,
		       strerror(error == ESRCH ? ENODEV : error));
	master->start_error = error;
	master->start_at = error == ESRCH && now_ms() > master->rename_until ?
			   NEVER : now_ms() + RETRY_MS;
}

static void find_acceptor(struct master *master)
{
	if (master->queue >= 0) {
		close(master->queue);
		master->queue = -1;
		printf("master: the acceptor has ended\n");
	}
	if (now_ms() < master->acceptor_at)
		return;
	master->queue = start_acceptor(master->options);
	master->acceptor_at = now_ms() + RESTART_MS;
}

/* A dead worker's QPs stay connected, with access to the memory, until this. */
static void reclaim(struct master *master)
{
	if (ibv_reclaim(master->shared.pd->context) && !is_passing(errno))
		perror("rdma_prefork: ibv_reclaim");
	master->reclaim_at = NEVER;
}

/* It may have ended in any way. If the device is going, the monitor will say so. */
static void bury_worker(struct master *master, unsigned int index)
{
	master->workers[index].ended = true;
	reclaim(master);
	/* Its link may close just before it counts as dead, and it need not be our child. */
	master->reclaim_at = now_ms() + RETRY_MS;
	printf("master: worker %u died; replacing it\n", index);
}

static void hand_over(struct master *master)
{
	sigset_t pending;
	char version;

	if (read(master->successor, &version, 1) == 1 && version == READY) {
		release_shared(&master->shared);
		/* A SIGTERM that came meanwhile is meant for the server. */
		if (!sigpending(&pending) && sigismember(&pending, SIGTERM))
			kill(master->successor_pid, SIGTERM);
		exit(EXIT_SUCCESS);
	}
	end_successor(master);
}

static void take_over(struct master *master)
{
	unsigned int i;
	char byte = READY;

	master->store_fd = FD_STORE;
	master->claim = FD_CLAIM;
	for (i = 0; i < master->options->workers; i++)
		master->workers[i].link = FD_WORKER_LINKS + i;
	for (i = FD_LINK; i < FD_WORKER_LINKS + master->options->workers; i++)
		CHECK(!fcntl(i, F_SETFD, FD_CLOEXEC));
	import_shared(master->options, &master->shared);
	master->has_served = true;
	master->start_error = ESRCH;

	/* The old master now exits, or kills us if it has given us up. */
	send(FD_LINK, &byte, 1, MSG_NOSIGNAL);
	while (read(FD_LINK, &byte, 1) > 0)
		;
	close(FD_LINK);
	find_acceptor(master);
	printf("master: pid %d has taken over\n", getpid());
}

static void take_signal(struct master *master)
{
	const struct options *options = master->options;
	struct signalfd_siginfo info;

	CHECK(read(master->signals, &info, sizeof(info)) == sizeof(info));
	/* One that has not become ready by now is given up. */
	end_successor(master);
	if (info.ssi_signo == SIGALRM)
		return;
	if (info.ssi_signo == SIGTERM) {
		stop_acceptor(options);
		stop(master);
		printf("master: stopped\n");
		exit(EXIT_SUCCESS);
	}
	if (!master->shared.mr) {
		printf("master: no upgrade now, since it has no device\n");
		return;
	}
	alarm(UPGRADE_SECONDS);
	master->successor = start_process(master, options->argv[0], "successor",
					  FD_WORKER_LINKS + options->workers,
					  &master->successor_pid);
}

static int64_t earlier(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

/* Starts whatever is missing and due. Returns when the next is due. */
static int64_t start_missing(struct master *master)
{
	int64_t next = NEVER;
	struct worker *worker;
	unsigned int i;

	if (master->queue < 0)
		find_acceptor(master);
	if (master->queue < 0)
		next = master->acceptor_at;
	if (!master->shared.mr && now_ms() >= master->start_at)
		start(master);
	if (!master->shared.mr)
		return earlier(next, master->start_at);

	if (now_ms() >= master->reclaim_at)
		reclaim(master);
	next = earlier(next, master->reclaim_at);

	/* A new master has the links as they were, so it replaces their workers. */
	for (i = 0; master->successor < 0 && i < master->options->workers; i++) {
		worker = &master->workers[i];
		if (worker->ended && now_ms() >= worker->restart_at) {
			close(worker->link);
			start_worker(master, i);
		} else if (worker->ended) {
			next = earlier(next, worker->restart_at);
		}
	}
	return next;
}

/* Sleeps until something happens, and deals with one thing. */
static void step(struct master *master)
{
	enum { MONITOR, SIGNALS, SUCCESSOR, QUEUE, WORKERS };
	struct pollfd fds[WORKERS + MAX_WORKERS] = {};
	int64_t next = start_missing(master), now = now_ms();
	unsigned int i, count = master->shared.mr ? master->options->workers : 0;

	fds[MONITOR].fd = master->monitor->fd;
	fds[SIGNALS].fd = master->signals;
	fds[SUCCESSOR].fd = master->successor;
	fds[QUEUE].fd = master->queue;
	for (i = 0; i < count; i++)
		fds[WORKERS + i].fd = master->workers[i].ended ?
				      -1 : master->workers[i].link;
	/* Of the queue and the workers' links, only the hang-up matters. */
	for (i = 0; i < QUEUE; i++)
		fds[i].events = POLLIN;
	CHECK(poll(fds, WORKERS + count,
		   next == NEVER ? -1 : next > now ? next - now : 0) >= 0);

	if (fds[MONITOR].revents) {
		take_device_events(master);
	} else if (fds[SIGNALS].revents) {
		take_signal(master);
	} else if (fds[SUCCESSOR].revents) {
		hand_over(master);
	} else if (fds[QUEUE].revents) {
		find_acceptor(master);
	} else {
		for (i = 0; i < count; i++)
			if (fds[WORKERS + i].revents)
				bury_worker(master, i);
	}
}

void run_master(const struct options *options, bool takes_over)
{
	struct master master = {
		.options = options, .queue = -1, .index = -1, .successor = -1
	};
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGALRM);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR2);
	CHECK(!sigprocmask(SIG_BLOCK, &signals, NULL));
	master.signals = signalfd(-1, &signals, SFD_CLOEXEC);
	CHECK(master.signals >= 0);
	/* Links tell of ended processes, which need not be our children. */
	signal(SIGCHLD, SIG_IGN);

	master.monitor = ibv_create_device_monitor();
	CHECK(master.monitor);
	CHECK(!fcntl(master.monitor->fd, F_SETFL, O_NONBLOCK));

	if (takes_over) {
		take_over(&master);
	} else {
		master.claim = claim_port(options);
		master.store_fd = create_store(options, &master.shared);
		/* A master that fails to start must leave no acceptor behind. */
		start(&master);
		master.queue = start_acceptor(options);
		if (master.queue < 0 && errno == ECHILD) {
			stop(&master);
			fail("cannot listen on that address and port", 0);
		}
		if (master.queue < 0)
			printf("master: waiting for the acceptor\n");
	}
	for (;;)
		step(&master);
}
