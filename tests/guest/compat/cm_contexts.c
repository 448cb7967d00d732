// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: librdmacm's contexts and default PDs last as long as programs
 *    expect, whatever they do to their root, their lists and their threads
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "cm.h"

static struct t_device device;
static char buffer[8192];

static void enter_empty_root(void)
{
	char root[] = "/tmp/rootXXXXXX";

	T_CHECK(mkdtemp(root));
	T_OK(chroot(root));
	T_OK(chdir("/"));
}

/* Between two requests nothing holds the device, which is out of sight. */
static void serve_in_chroot(void)
{
	struct rdma_event_channel *channel = T_CHECK(rdma_create_event_channel());
	struct rdma_event_channel *active = T_CHECK(rdma_create_event_channel());
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct rdma_cm_id *listener, *client, *server;
	struct rdma_cm_event *event;
	uint32_t round;

	rdma_free_devices(T_CHECK(rdma_get_devices(NULL)));
	T_OK(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
	T_OK(rdma_bind_addr(listener, (void *)&address));
	T_OK(rdma_listen(listener, 4));
	address = t_address(&device, ntohs(rdma_get_src_port(listener)));
	enter_empty_root();

	for (round = 1; round <= 3; round++) {
		T_OK(rdma_create_id(active, &client, NULL, RDMA_PS_TCP));
		T_OK(rdma_resolve_addr(client, NULL, (void *)&address,
				       T_PATIENCE_MS));
		t_cm_expect(active, RDMA_CM_EVENT_ADDR_RESOLVED);
		T_OK(rdma_resolve_route(client, T_PATIENCE_MS));
		t_cm_expect(active, RDMA_CM_EVENT_ROUTE_RESOLVED);
		T_OK(rdma_connect(client,
				  &(struct rdma_conn_param){ .qp_num = round }));
		event = t_cm_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
		server = event->id;
		T_OK(rdma_ack_cm_event(event));
		T_OK(rdma_reject(server, NULL, 0));
		T_ERRNO(rdma_reject(server, NULL, 0), -1, EINVAL);
		T_OK(rdma_destroy_id(server));
		T_OK(rdma_destroy_id(client));
		T_ERRNO(rdma_get_devices(NULL), NULL, ENODEV);
	}
}

static void interrupt(int signal)
{
}

/*
 * The request cannot get a channel of its own, or stays in the listener's old
 * one. Neither is a removal.
 */
static void drop_request(bool migrate)
{
	struct rdma_event_channel *active = T_CHECK(rdma_create_event_channel());
	struct rdma_cm_id *listener =
		t_bound_id(migrate ? T_CHECK(rdma_create_event_channel()) : NULL,
			   &device, RDMA_PS_TCP);
	struct sigaction action = { .sa_handler = interrupt };
	struct rdma_cm_id *client, *server;

	T_OK(rdma_listen(listener, 4));
	T_OK(rdma_create_id(active, &client, NULL, RDMA_PS_TCP));
	T_OK(rdma_resolve_addr(client, NULL, rdma_get_local_addr(listener),
			       T_PATIENCE_MS));
	t_cm_expect(active, RDMA_CM_EVENT_ADDR_RESOLVED);
	T_OK(rdma_resolve_route(client, T_PATIENCE_MS));
	t_cm_expect(active, RDMA_CM_EVENT_ROUTE_RESOLVED);
	T_OK(rdma_connect(client, &(struct rdma_conn_param){ .qp_num = 1 }));
	t_await_input(listener->channel->fd);
	if (migrate)
		T_OK(rdma_migrate_id(listener, NULL));
	else
		enter_empty_root();

	T_OK(sigaction(SIGALRM, &action, NULL));
	ualarm(300000, 300000);
	T_ERRNO(rdma_get_request(listener, &server), -1, EINTR);
	ualarm(0, 0);
	if (!migrate)
		t_cm_expect(active, RDMA_CM_EVENT_REJECTED);
}

static void drop_request_in_chroot(void)
{
	drop_request(false);
}

static void drop_request_after_migration(void)
{
	drop_request(true);
}

/* The order of Ceph's destructor. The allocations reuse the context's memory. */
static void close_then_free(bool removed)
{
	struct ibv_context **list = T_CHECK(rdma_get_devices(NULL));
	static void *blocks[1600];
	size_t i;

	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(list[0]))));
	T_OK(ibv_close_device(list[0]));
	if (removed)
		t_unplug(&device);
	for (i = 0; i < T_COUNT(blocks); i++)
		blocks[i] = memset(malloc(24 + i / 8 * 16), 0x5a, 24 + i / 8 * 16);
	rdma_free_devices(list);
}

static void close_then_free_list(void)
{
	close_then_free(false);
}

static void close_then_remove(void)
{
	close_then_free(true);
}

static void use_pd(struct ibv_pd *pd)
{
	T_OK(ibv_dereg_mr(T_CHECK(ibv_reg_mr(pd, buffer, sizeof(buffer), 0))));
}

/* An MR outlives the last id, so the PD is left to the program. */
static void busy_default_pd(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_mr *mr = T_CHECK(rdma_reg_msgs(id, buffer, 4096));
	struct ibv_pd *pd = id->pd;

	T_OK(rdma_destroy_id(id));
	T_OK(ibv_dereg_mr(mr));
	use_pd(pd);
	T_OK(ibv_dealloc_pd(pd));
}

static void default_pd_after_list(void)
{
	struct ibv_context **list = T_CHECK(rdma_get_devices(NULL));
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_pd *pd = id->pd;

	T_OK(rdma_destroy_id(id));
	rdma_free_devices(list);
	use_pd(pd);
	T_CHECK(t_bound_id(NULL, &device, RDMA_PS_TCP)->pd == pd);
}

static void in_child(void (*function)(void *), void *arg)
{
#ifdef __SANITIZE_ADDRESS__
	/* A thread of librdmacm's that is still starting holds the sanitizer's locks. */
	usleep(300000);
#endif
	t_wait(t_spawn(function, arg));
}

static void bind_in_child(void *context)
{
	T_CHECK(t_bound_id(NULL, &device, RDMA_PS_TCP)->verbs == context);
}

/* A child's ids must fit the list, or the MR, that it has from its parent. */
static void inherited_context(void)
{
	struct ibv_context **list = T_CHECK(rdma_get_devices(NULL));
	struct rdma_cm_id *id;

	in_child(bind_in_child, list[0]);
	rdma_free_devices(list);
	id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	T_CHECK(rdma_reg_msgs(id, buffer, sizeof(buffer)));
	in_child(bind_in_child, id->verbs);
}

static void bind_to_known(void *arg)
{
	struct ibv_context *context = arg;
	int fd = context->async_fd, flags = fcntl(fd, F_GETFL);

	bind_in_child(context);
	T_EQUAL(context->async_fd, fd);
	T_EQUAL(fcntl(fd, F_GETFL), flags);
}

static void open_and_bind(void *context)
{
	T_OK(ibv_close_device(t_open(device.name)));
	bind_to_known(context);
}

static struct ibv_context *note_context(void)
{
	struct ibv_context **list = T_CHECK(rdma_get_devices(NULL));
	struct ibv_context *known = list[0];

	rdma_free_devices(list);
	return known;
}

/* A server notes its contexts, and frees the list before it daemonises. */
static void known_context(void)
{
	struct ibv_context *known = note_context();

	in_child(bind_to_known, known);
	in_child(open_and_bind, known);
	t_set_nonblocking(known->async_fd);
	in_child(bind_to_known, known);
	t_bound_id(NULL, &device, RDMA_PS_TCP);
	in_child(bind_to_known, known);
}

/* The flushed receives overrun the CQ. */
static void raise_event(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(id->verbs, 1, NULL, NULL, 0));
	struct ibv_qp *qp = t_create_qp(id->pd, cq, IBV_QPT_RC);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct ibv_recv_wr *bad, wr = {};
	int i;

	t_connect(&device, qp, t_create_qp(id->pd, cq, IBV_QPT_RC));
	for (i = 0; i < 4; i++)
		T_OK(ibv_post_recv(qp, &wr, &bad));
	T_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
}

static void *read_event(void *context)
{
	struct ibv_async_event event;

	T_OK(ibv_get_async_event(context, &event));
	return NULL;
}

static void watch_by_thread(void *context)
{
	pthread_t thread;

	T_OK(pthread_create(&thread, NULL, read_event, context));
	usleep(300000);
	raise_event();
	T_OK(pthread_join(thread, NULL));
}

static void watch_by_epoll(void *arg)
{
	struct epoll_event event = { .events = EPOLLIN };
	struct ibv_context *context = arg;
	int fd = epoll_create1(0);

	T_OK(epoll_ctl(fd, EPOLL_CTL_ADD, context->async_fd, &event));
	raise_event();
	T_EQUAL(epoll_wait(fd, &event, 1, T_PATIENCE_MS), 1);
}

static void watch_by_signal(void *arg)
{
	struct timespec patience = { .tv_sec = T_PATIENCE_MS / 1000 };
	struct ibv_context *context = arg;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGIO);
	T_OK(sigprocmask(SIG_BLOCK, &set, NULL));
	T_OK(fcntl(context->async_fd, F_SETOWN, getpid()));
	T_OK(fcntl(context->async_fd, F_SETFL, O_ASYNC));
	raise_event();
	T_EQUAL(sigtimedwait(&set, NULL, &patience), SIGIO);
}

/* A child starts to watch a context before it makes its first id. */
static void watched_context(void)
{
	struct ibv_context *known = note_context();

	in_child(watch_by_thread, known);
	in_child(watch_by_epoll, known);
	in_child(watch_by_signal, known);
}

/* DPDK sets the aliases for programs that know nothing of them. */
static void set_aliases_only(void)
{
	T_OK(unsetenv("RDMAV_ALLOW_DISASSOC_DESTROY"));
	T_OK(setenv("MLX4_DEVICE_FATAL_CLEANUP", "1", 1));
	T_OK(setenv("MLX5_DEVICE_FATAL_CLEANUP", "1", 1));
}

static void aliases_start_no_thread(void)
{
	struct stat task;

	set_aliases_only();
	t_bound_id(NULL, &device, RDMA_PS_TCP);
	T_OK(stat("/proc/self/task", &task));
	T_CHECK(T_TSAN || task.st_nlink - 2 == 1);
}

/* An event loop goes on polling the async fd after the last id. */
static void outlive_removal(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_context *context = id->verbs;
	int fd = context->async_fd;
	struct ibv_async_event event;

	t_unplug(&device);
	t_cm_expect(id->channel, RDMA_CM_EVENT_DEVICE_REMOVAL);
	T_OK(rdma_destroy_id(id));
	T_ERRNO(rdma_get_devices(NULL), NULL, ENODEV);
	t_set_nonblocking(fd);
	T_OK(ibv_get_async_event(context, &event));
	T_EQUAL(event.event_type, IBV_EVENT_DEVICE_FATAL);
}

static void removed_context(void)
{
	T_OK(unsetenv("RDMAV_ALLOW_DISASSOC_DESTROY"));
	outlive_removal();
}

static void removed_context_with_aliases(void)
{
	set_aliases_only();
	outlive_removal();
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(serve_in_chroot),
		T_PART(drop_request_in_chroot),
		T_PART(drop_request_after_migration),
		T_PART(close_then_free_list),
		T_PART(busy_default_pd),
		T_PART(default_pd_after_list),
		T_PART(inherited_context),
		T_PART(known_context),
		T_PART(watched_context),
		T_PART(aliases_start_no_thread),
		T_PART(close_then_remove),
		T_PART(removed_context),
		T_PART(removed_context_with_aliases),
		{},
	};

	device = t_plug("rxe", 0);
	return t_run_parts(parts, &device);
}
