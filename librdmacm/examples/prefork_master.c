// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The master registers the memory, listens, passes each request to the workers
 * and keeps them going. On SIGUSR2 it hands all that to a new master.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "prefork.h"

/* Far from where a new process has anything, so that each can map it there */
#define STORE_ADDRESS ((void *)(1UL << (sizeof(long) == 8 ? 45 : 30)))
#define BACKLOG 1024
/* Nothing announces that a device which has returned has its address again. */
#define ADDRESS_RETRY_MS 100
#define UPGRADE_SECONDS 30

struct master {
	const struct options *options;
	struct ibv_device_monitor *monitor;
	int signals, store_fd, idle_fds;
	bool waited_for_device;

	/* These are valid while shared.pd is not NULL. */
	struct shared shared;
	struct rdma_event_channel *events;
	struct rdma_cm_id *listener;
	int queue, dispatch;
	int workers[MAX_WORKERS];
	/* The link to a new master that is starting, or -1 */
	int successor;
	pid_t successor_pid;
};

static void create_store(struct master *master)
{
	size_t i, size = store_size(master->options);
	struct store *store;

	master->store_fd = memfd_create("rdma_prefork", MFD_CLOEXEC);
	CHECK(master->store_fd >= 0 && !ftruncate(master->store_fd, size));
	store = mmap(STORE_ADDRESS, size, PROT_READ | PROT_WRITE, MAP_SHARED,
		     master->store_fd, 0);
	CHECK(store != MAP_FAILED);
	store->address = store;
	for (i = 0; i < master->options->size / sizeof(uint64_t); i++)
		store->data[i] = word_at(i);
	master->shared.store = store;
}

/* Starts a worker or a master, and returns our end of its link. */
static int start_process(struct master *master, const char *path,
			 const char *role, bool is_master)
{
	int fds[FD_WORKER_LINKS + MAX_WORKERS] = {
		[FD_STORE] = master->store_fd,
		[FD_COMMAND] = master->shared.pd->context->cmd_fd,
		[FD_QUEUE] = master->queue,
		[FD_DISPATCH] = master->dispatch,
	};
	int end = FD_WORKER_LINKS + master->options->workers, link[2];
	pid_t pid;

	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link));
	fds[FD_LINK] = link[1];
	memcpy(&fds[FD_WORKER_LINKS], master->workers, sizeof(master->workers));
	pid = spawn(path, master->options->argv, role, &fds[FD_STORE],
		    (is_master ? end : FD_DISPATCH) - FD_STORE);
	if (is_master)
		master->successor_pid = pid;
	close(link[1]);
	return link[0];
}

/* One that hangs has the device open, and would block its removal. */
static void end_successor(struct master *master)
{
	char byte;

	if (master->successor < 0)
		return;
	/* Once it has ended, its pid may be another process's. */
	if (recv(master->successor, &byte, 1, MSG_DONTWAIT))
		kill(master->successor_pid, SIGKILL);
	close(master->successor);
	master->successor = -1;
	printf("master: the new master did not take over; pid %d goes on\n",
	       getpid());
}

/* A worker runs our binary, even if a newer one has its name by now. */
static void start_worker(struct master *master, unsigned int index)
{
	char role[16];

	snprintf(role, sizeof(role), "%u", index);
	master->workers[index] =
		start_process(master, "/proc/self/exe", role, false);
}

static void open_events(struct master *master)
{
	master->events = rdma_create_event_channel();
	CHECK(master->events);
	CHECK(!fcntl(master->events->fd, F_SETFL, O_NONBLOCK));
}

static void try_to_listen(struct master *master)
{
	struct rdma_addrinfo *address = resolve(master->options, RAI_PASSIVE);
	struct rdma_cm_id *id;
	int reuse = 1;

	CHECK(!rdma_create_id(master->events, &id, NULL, RDMA_PS_TCP));
	CHECK(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR,
			       &reuse, sizeof(reuse)));
	if (!rdma_bind_addr(id, address->ai_src_addr) &&
	    !rdma_listen(id, BACKLOG))
		master->listener = id;
	else if (master->waited_for_device &&
		 (errno == ENODEV || errno == ENXIO || errno == EADDRNOTAVAIL))
		rdma_destroy_id(id);
	else
		fail("cannot listen on that address and port", errno);
	rdma_freeaddrinfo(address);

	if (master->listener && id->verbs &&
	    id->verbs->device != master->shared.opened->device)
		fail("the address must be one of the device's own", 0);
}

static void start(struct master *master)
{
	const struct options *options = master->options;
	struct shared *shared = &master->shared;
	unsigned int i;
	int queue[2];

	shared->opened = open_device(options->device, shared->store->guid);
	if (!shared->opened)
		return;
	if (!ibv_is_pd_import_supported(shared->opened))
		fail("this device's PDs cannot be imported", 0);
	shared->pd = ibv_alloc_pd(shared->opened);
	CHECK(shared->pd);
	shared->mr = ibv_reg_mr(shared->pd, shared->store, store_size(options),
				IBV_ACCESS_LOCAL_WRITE);
	CHECK(shared->mr);
	/* So that it outlives this master */
	CHECK_VERB(ibv_persist_mr(shared->mr));
	shared->store->guid = ibv_get_device_guid(shared->opened->device);
	shared->store->pd_handle = shared->pd->handle;
	shared->store->mr_handle = shared->mr->handle;

	open_events(master);
	try_to_listen(master);
	printf("master: pid %d registered %zu MiB on %s, and has %ld KiB pinned\n",
	       getpid(), options->size >> 20, options->device, pinned_kib());

	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK,
			  0, queue));
	master->dispatch = queue[0];
	master->queue = queue[1];
	for (i = 0; i < options->workers; i++)
		start_worker(master, i);
}

/* This is the same whether or not the device is still there. */
static void stop(struct master *master)
{
	unsigned int i;
	char byte;

	if (master->listener)
		CHECK(!rdma_destroy_id(master->listener));
	master->listener = NULL;
	rdma_destroy_event_channel(master->events);
	end_successor(master);

	/* This tells the workers to end. */
	CHECK(!shutdown(master->dispatch, SHUT_RDWR));
	close(master->dispatch);
	close(master->queue);
	for (i = 0; i < master->options->workers; i++) {
		while (read(master->workers[i], &byte, 1) > 0)
			;
		close(master->workers[i]);
	}
	release_shared(&master->shared);
}

static void take_device_events(struct master *master)
{
	struct ibv_device_event event;

	while (!ibv_get_device_event(master->monitor, &event)) {
		if (!master->shared.pd) {
			if (event.event_type == IBV_DEVICE_EVENT_ADDED &&
			    (!strcmp(event.name, master->options->device) ||
			     event.guid == master->shared.store->guid))
				start(master);
		} else if (event.event_type == IBV_DEVICE_EVENT_REMOVED &&
			   !strcmp(event.name, master->shared.opened->device->name)) {
			stop(master);
			master->waited_for_device = true;
			printf("master: freed all, %ld KiB pinned and %d fds left over\n",
			       pinned_kib(), open_fds() - master->idle_fds);
			printf("master: waiting for %s\n", event.name);
		}
	}
}

static void pass_request(struct master *master)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	if (rdma_get_cm_event(master->events, &event))
		return;
	id = event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? event->id : NULL;
	rdma_ack_cm_event(event);
	/* If the queue is full, destroying the id rejects the client. */
	if (id && rdma_send_id(master->dispatch, id, NULL, 0))
		rdma_destroy_id(id);
}

static void replace_workers(struct master *master)
{
	unsigned int i;
	ssize_t said;
	char byte;

	/* They may have failed because the device has gone. */
	take_device_events(master);
	for (i = 0; master->shared.pd && i < master->options->workers; i++) {
		said = recv(master->workers[i], &byte, 1, MSG_DONTWAIT);
		if (said > 0)
			fail("a worker gave up", 0);
		if (said < 0)
			continue;
		close(master->workers[i]);
		printf("master: worker %u died; replacing it\n", i);
		start_worker(master, i);
	}
}

/* The new master writes a byte when it is ready, and one when it listens. */
static void hand_over(struct master *master)
{
	char byte;

	if (read(master->successor, &byte, 1) == 1) {
		/* If the new master dies just now, we listen afresh. */
		CHECK(!rdma_destroy_id(master->listener));
		master->listener = NULL;
		send(master->successor, "", 1, MSG_NOSIGNAL);
		if (read(master->successor, &byte, 1) == 1) {
			release_shared(&master->shared);
			exit(EXIT_SUCCESS);
		}
	}
	end_successor(master);
}

static void take_over(struct master *master)
{
	unsigned int i;

	master->store_fd = FD_STORE;
	master->queue = FD_QUEUE;
	master->dispatch = FD_DISPATCH;
	for (i = 0; i < master->options->workers; i++)
		master->workers[i] = FD_WORKER_LINKS + i;
	for (i = FD_STORE; i < FD_WORKER_LINKS + master->options->workers; i++)
		CHECK(!fcntl(i, F_SETFD, FD_CLOEXEC));
	master->idle_fds = open_fds() - (i - FD_COMMAND);

	import_shared(master->options, &master->shared);
	open_events(master);
	CHECK(send(FD_LINK, "", 1, MSG_NOSIGNAL) == 1);
	CHECK(read(FD_LINK, &(char){ 0 }, 1) == 1);
	try_to_listen(master);
	CHECK(send(FD_LINK, "", 1, MSG_NOSIGNAL) == 1);
	close(FD_LINK);
	printf("master: pid %d has taken over, and has %ld KiB pinned\n",
	       getpid(), pinned_kib());
}

static void take_signal(struct master *master)
{
	struct signalfd_siginfo info;

	CHECK(read(master->signals, &info, sizeof(info)) == sizeof(info));
	/* One that has not become ready by now is given up. */
	end_successor(master);
	if (info.ssi_signo == SIGALRM)
		return;
	if (info.ssi_signo == SIGTERM) {
		if (master->shared.pd)
			stop(master);
		printf("master: stopped, with %ld KiB pinned\n", pinned_kib());
		exit(EXIT_SUCCESS);
	}
	if (!master->listener) {
		printf("master: no upgrade now, since it is not listening\n");
		return;
	}
	alarm(UPGRADE_SECONDS);
	master->successor =
		start_process(master, master->options->argv[0], "master", true);
}

/* Sleeps until something happens, and deals with one thing. */
static void step(struct master *master)
{
	enum { MONITOR, SIGNALS, EVENTS, SUCCESSOR, WORKERS };
	bool running = master->shared.pd, upgrading = master->successor >= 0;
	struct pollfd fds[WORKERS + MAX_WORKERS] = {
		[MONITOR].fd = master->monitor->fd,
		[SIGNALS].fd = master->signals,
		[EVENTS].fd = running ? master->events->fd : -1,
		[SUCCESSOR].fd = master->successor,
	};
	unsigned int i, count = WORKERS;
	int ready;

	/* A worker that dies during an upgrade is the new master's to replace. */
	for (i = 0; running && !upgrading && i < master->options->workers; i++)
		fds[count++].fd = master->workers[i];
	for (i = 0; i < count; i++)
		fds[i].events = POLLIN;
	ready = poll(fds, count,
		     running && !master->listener ? ADDRESS_RETRY_MS : -1);
	CHECK(ready >= 0);

	if (fds[MONITOR].revents)
		take_device_events(master);
	else if (fds[SIGNALS].revents)
		take_signal(master);
	else if (fds[SUCCESSOR].revents)
		hand_over(master);
	else if (!ready)
		try_to_listen(master);
	else if (ready == 1 && fds[EVENTS].revents)
		pass_request(master);
	else
		replace_workers(master);
}

void run_master(const struct options *options, bool takes_over)
{
	struct master master = { .options = options, .successor = -1 };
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
		create_store(&master);
		master.idle_fds = open_fds();
	}
	take_device_events(&master);
	if (!master.shared.pd) {
		master.waited_for_device = true;
		printf("master: waiting for %s\n", options->device);
	}
	for (;;)
		step(&master);
}
