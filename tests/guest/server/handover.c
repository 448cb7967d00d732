// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: requests and listeners move between processes, and end as
 *   destroyed ones do if nobody receives them
 * Cases: rxe siw
 * Needs: series
 * Timeout: 300
 */
#include <sys/epoll.h>

#include "handover.h"

#include "examples/rdma_receive_id.h"
#include "examples/rdma_send_id.h"

#define NOBODY 65534

static struct rdma_event_channel *channel;
static struct rdma_cm_id *listener;

static long agent_listen(long unused)
{
	channel = new_channel();
	listener = new_listener(channel);
	return port_of(listener);
}

static long agent_listener_address(long unused)
{
	return (long)listener;
}

static long agent_await_request(long unused)
{
	t_await_input(channel->fd);
	return 0;
}

static long agent_send_listener(long unused)
{
	T_OK(rdma_send_id(ends[0], listener, NULL, 0));
	return 0;
}

static long agent_send_request(long unused)
{
	struct rdma_cm_id *id = next_request(listener, NULL);
	unsigned char data[RDMA_MAX_ID_DATA];
	int i;

	for (i = 0; i < sizeof(data); i++)
		data[i] = i;
	T_OK(rdma_send_id(ends[0], id, data, sizeof(data)));
	return 0;
}

static long agent_receive(long unused)
{
	listener = receive(NULL);
	return 0;
}

static long agent_become(long user)
{
	return setuid(user);
}

static void request_outlives_sender(void)
{
	unsigned char data[RDMA_MAX_ID_DATA + 1];
	struct rdma_cm_id *client, *id;
	size_t i, length = sizeof(data);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	struct t_agent sender;
	struct t_usage before;
	int port;

	open_sockets(SOCK_SEQPACKET);
	sender = t_agent_start();
	T_OK(t_call(&sender, agent_become, NOBODY));
	port = t_call(&sender, agent_listen, 0);
	before = usage_when_idle();
	client = call(port, 0);
	t_call(&sender, agent_send_request, 0);
	t_agent_kill(&sender);
	before.fds--;

	T_OK(rdma_receive_id(ends[1], new_channel(), &id, data, &length));
	T_EQUAL(length, RDMA_MAX_ID_DATA);
	for (i = 0; i < length; i++)
		T_EQUAL(data[i], i);
	T_CHECK(id->verbs == client->verbs && id->pd && !id->context);
	T_EQUAL(port_of(id), port);
	T_EQUAL(rdma_get_dst_port(id), rdma_get_src_port(client));

	accept_with(id, 7);
	expect_accepted(client, 7);
	t_cm_expect(id->channel, RDMA_CM_EVENT_ESTABLISHED);
	/* The depths that the client asked for came along; siw rounds them. */
	T_OK(ibv_query_qp(id->qp, &attr, IBV_QP_MAX_QP_RD_ATOMIC, &init));
	if (!strcmp(device.driver, "rxe"))
		T_EQUAL(attr.max_rd_atomic, 2);
	t_exchange(client, id);
	t_exchange(id, client);
	hang_up(client);
	t_cm_expect(id->channel, RDMA_CM_EVENT_DISCONNECTED);
	hang_up(id);
	t_check_usage(before);
}

static void listener_brings_its_queue(void)
{
	struct rdma_cm_id *clients[4], *id;
	struct t_agent sender;
	struct t_usage before;
	int i, port, tag;

	open_sockets(SOCK_STREAM);
	sender = t_agent_start();
	port = t_call(&sender, agent_listen, 0);
	before = usage_when_idle();

	/* The sender reads one request, so its listener has had an event. */
	clients[0] = call(port, 0);
	t_call(&sender, agent_send_request, 0);
	T_OK(rdma_receive_id(ends[1], NULL, &id, (char[256]){}, &(size_t){ 256 }));
	T_OK(rdma_destroy_id(id));
	expect_refused(clients[0]);

	clients[0] = call(port, 0);
	clients[1] = call(port, 1);
	t_call(&sender, agent_await_request, 0);
	t_call(&sender, agent_send_listener, 0);
	t_agent_kill(&sender);
	before.fds--;
	clients[2] = call(port, 2);

	listener = receive(new_channel());
	listener->context = &tag;
	T_EQUAL(port_of(listener), port);
	T_CHECK(listener->verbs == clients[0]->verbs);
	clients[3] = call(port, 3);
	for (i = 0; i < T_COUNT(clients); i++) {
		id = next_request(listener, &tag);
		serve_here(id, clients[tag]);
	}
	T_CHECK(!is_readable(listener->channel->fd));
	T_EQUAL(t_usage().fds, before.fds + 1);
	hang_up(listener);
	T_CHECK(port_is_free(port));
	t_check_usage(before);
}

/* Forked from one state, three processes get one address for their listeners. */
static void listeners_at_one_address(void)
{
	struct rdma_cm_id *listeners[3];
	struct t_agent senders[2];
	int i, tag;

	open_sockets(SOCK_SEQPACKET);
	for (i = 0; i < 2; i++)
		senders[i] = t_agent_start();
	agent_listen(0);
	listeners[2] = listener;
	for (i = 0; i < 2; i++) {
		t_call(&senders[i], agent_listen, 0);
		T_EQUAL(t_call(&senders[i], agent_listener_address, 0),
			(long)listener);
		t_call(&senders[i], agent_send_listener, 0);
		listeners[i] = receive(channel);
	}
	for (i = 0; i < 3; i++) {
		struct rdma_cm_id *client = call(port_of(listeners[i]), i);

		serve_here(next_request(listeners[i], &tag), client);
	}
	for (i = 0; i < 3; i++)
		T_OK(rdma_destroy_id(listeners[i]));
}

/* Sends a listener of this process with one request queued. Returns its client. */
static struct rdma_cm_id *send_busy_listener(void)
{
	struct rdma_cm_id *client = call(agent_listen(0), 0);

	agent_await_request(0);
	agent_send_listener(0);
	rdma_destroy_event_channel(channel);
	return client;
}

static struct rdma_cm_event *event_read;

static int read_channel(struct rdma_cm_id *unused)
{
	return rdma_get_cm_event(channel, &event_read);
}

static void queue_wakes_waiters(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = epoll_create1(0);
	struct rdma_cm_id *client;
	struct t_call reader;

	open_sockets(SOCK_DGRAM);
	client = send_busy_listener();
	channel = new_channel();
	T_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd, &event));
	listener = receive(channel);
	T_EQUAL(epoll_wait(epoll, &event, 1, T_PATIENCE_MS), 1);
	serve_here(next_request(listener, NULL), client);
	T_OK(epoll_wait(epoll, &event, 1, 0));
	hang_up(listener);

	client = send_busy_listener();
	channel = new_channel();
	t_block(&reader, read_channel, NULL);
	listener = receive(channel);
	T_OK(t_finish(&reader, 20));
	T_CHECK(event_read->listen_id == listener);
	serve_here(event_read->id, client);
	T_OK(rdma_ack_cm_event(event_read));
	hang_up(listener);
}

#define CALLERS 24

static atomic_int requests_read;

static void *refuse_requests(void *arg)
{
	struct rdma_cm_event *event;

	while (requests_read < CALLERS) {
		T_OK(rdma_get_cm_event(arg, &event));
		T_EQUAL(event->event, RDMA_CM_EVENT_CONNECT_REQUEST);
		T_EQUAL(port_of(event->id), port_of(event->listen_id));
		T_OK(rdma_destroy_id(event->id));
		T_OK(rdma_ack_cm_event(event));
		requests_read++;
	}
	return NULL;
}

static void *call_often(void *port)
{
	int i;

	for (i = 0; i < CALLERS; i++)
		expect_refused(call((long)port, i));
	return NULL;
}

/* A thread reads the channel that the listener keeps leaving and rejoining. */
static void moves_under_a_reader(void)
{
	pthread_t reader, caller;
	long port;

	open_sockets(SOCK_SEQPACKET);
	port = agent_listen(0);
	T_OK(pthread_create(&reader, NULL, refuse_requests, channel));
	T_OK(pthread_create(&caller, NULL, call_often, (void *)port));
	while (requests_read < CALLERS) {
		if (rdma_send_id(ends[0], listener, NULL, 0))
			T_EQUAL(errno, EBUSY);
		else
			listener = receive(channel);
		usleep(1000);
	}
	T_OK(pthread_join(reader, NULL));
	T_OK(pthread_join(caller, NULL));
	hang_up(listener);
}

static void send_in_vain(void)
{
	T_ERRNO(rdma_send_id(ends[0], listener, NULL, 0), -1, EBUSY);
}

/* The send comes when the kernel has given out the event, but librdmacm not. */
static void failed_send_spares_request(void)
{
	struct rdma_cm_id *client;

	open_sockets(SOCK_SEQPACKET);
	listener = new_listener(new_channel());
	client = call(port_of(listener), 0);
	t_await_input(listener->channel->fd);
	channel = listener->channel;
	T_OK(rdma_send_id(ends[0], listener, NULL, 0));
	rdma_destroy_event_channel(channel);
	listener = receive(new_channel());

	t_after_write = send_in_vain;
	serve_here(next_request(listener, NULL), client);
	hang_up(listener);
}

static void synchronous_ids(void)
{
	struct rdma_cm_id *client, *id;
	struct t_usage before;

	open_sockets(SOCK_SEQPACKET);
	T_OK(setsockopt(ends[1], SOL_SOCKET, SO_PASSCRED, &(int){ 1 },
			sizeof(int)));
	before = usage_when_idle();
	listener = new_listener(NULL);
	client = call(port_of(listener), 0);
	t_await_input(listener->channel->fd);
	T_OK(rdma_send_id(ends[0], listener, NULL, 0));
	listener = receive(NULL);

	T_OK(rdma_get_request(listener, &id));
	T_OK(rdma_send_id(ends[0], id, NULL, 0));
	id = receive(NULL);
	T_OK(rdma_reject(id, NULL, 0));
	T_OK(rdma_destroy_id(id));
	expect_refused(client);
	T_OK(rdma_destroy_id(listener));
	t_check_usage(before);
}

static void datagram_service(void)
{
	struct rdma_cm_id *client, *id;
	struct rdma_cm_event *event;

	if (!strcmp(device.driver, "siw"))
		return;
	open_sockets(SOCK_SEQPACKET);
	listener = t_bound_id(new_channel(), &device, RDMA_PS_UDP);
	T_OK(rdma_listen(listener, 1));
	client = call_in(RDMA_PS_UDP, port_of(listener), 0);
	t_await_input(listener->channel->fd);
	channel = listener->channel;
	agent_send_listener(0);
	listener = receive(channel);

	T_OK(rdma_send_id(ends[0], next_request(listener, NULL), NULL, 0));
	id = receive(NULL);
	T_CHECK(id->ps == RDMA_PS_UDP && id->qp_type == IBV_QPT_UD);
	accept_with(id, 0);
	event = t_cm_event(client->channel, RDMA_CM_EVENT_ESTABLISHED);
	T_EQUAL(event->param.ud.qp_num, id->qp->qp_num);
}

static void wildcard_listener(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET };
	struct rdma_cm_event *event;
	struct rdma_cm_id *client;
	int port;

	open_sockets(SOCK_SEQPACKET);
	channel = new_channel();
	T_OK(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
	T_OK(rdma_bind_addr(listener, (void *)&any));
	T_OK(rdma_listen(listener, 1));
	port = port_of(listener);
	client = call(port, 0);
	agent_await_request(0);
	agent_send_listener(0);
	listener = receive(new_channel());
	T_CHECK(!listener->verbs);
	serve_here(next_request(listener, NULL), client);

	t_remove(&device);
	t_replug(&device);
	client = call(port, 0);
	serve_here(next_request(listener, NULL), client);

	/* A queued request that loses its device after the move is dropped. */
	call(port, 0);
	channel = listener->channel;
	agent_await_request(0);
	agent_send_listener(0);
	listener = receive(new_channel());
	t_remove(&device);
	t_set_nonblocking(listener->channel->fd);
	T_ERRNO(rdma_get_cm_event(listener->channel, &event), -1, EAGAIN);
	hang_up(listener);
}

static void nobody_receives(void)
{
	struct rdma_cm_id *client;
	struct t_usage before = usage_when_idle();
	int port;

	open_sockets(SOCK_SEQPACKET);
	port = agent_listen(0);
	client = call(port, 0);
	agent_send_request(0);
	close(ends[0]);
	close(ends[1]);
	expect_refused(client);

	open_sockets(SOCK_SEQPACKET);
	client = call(port, 0);
	agent_await_request(0);
	agent_send_listener(0);
	T_CHECK(!port_is_free(port));
	close(ends[0]);
	close(ends[1]);
	expect_refused(client);
	T_CHECK(port_is_free(port));
	rdma_destroy_event_channel(channel);
	t_check_usage(before);
}

static void receiver_dies(void)
{
	struct rdma_cm_id *client;
	struct t_agent receiver;

	open_sockets(SOCK_SEQPACKET);
	receiver = t_agent_start();
	client = call(agent_listen(0), 0);
	T_OK(rdma_send_id(ends[0], next_request(listener, NULL), NULL, 0));
	t_call(&receiver, agent_receive, 0);
	t_agent_kill(&receiver);
	expect_refused(client);
}

static void removal_reaches_receiver(void)
{
	struct rdma_cm_event *event;
	struct t_agent sender;

	open_sockets(SOCK_SEQPACKET);
	sender = t_agent_start();
	t_call(&sender, agent_listen, 0);
	t_call(&sender, agent_send_listener, 0);
	listener = receive(new_channel());
	t_remove(&device);
	event = t_cm_event(listener->channel, RDMA_CM_EVENT_DEVICE_REMOVAL);
	T_CHECK(event->id == listener);
	T_OK(rdma_ack_cm_event(event));
	T_ERRNO(rdma_send_id(ends[0], listener, NULL, 0), -1, ENODEV);
	hang_up(listener);
}

static int successor[2], served[2];

static void serve(struct rdma_cm_id *id, const void *hello, size_t length)
{
	T_CHECK(length >= sizeof(int));
	T_EQUAL(write(served[1], hello, sizeof(int)), sizeof(int));
}

static long agent_work(long unused)
{
	close(ends[0]);
	return work(ends[1], serve);
}

static long agent_dispatch(long unused)
{
	return dispatch(listener, ends[0], successor[0]);
}

static void examples(void)
{
	struct t_agent master, workers[3];
	struct rdma_cm_id *client;
	int i, port, tag;

	open_sockets(SOCK_SEQPACKET);
	T_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, successor));
	T_OK(pipe(served));
	for (i = 0; i < T_COUNT(workers); i++) {
		workers[i] = t_agent_start();
		t_send_call(&workers[i], agent_work, 0);
	}
	master = t_agent_start();
	close(ends[0]);
	port = t_call(&master, agent_listen, 0);
	t_send_call(&master, agent_dispatch, 0);

	for (i = 0; i < 6; i++) {
		client = call(port, i);
		t_cm_expect(client->channel, RDMA_CM_EVENT_ESTABLISHED);
		T_EQUAL(read(served[0], &tag, sizeof(tag)), sizeof(tag));
		T_EQUAL(tag, i);
		hang_up(client);
	}
	T_EQUAL(write(successor[1], "", 1), 1);
	T_OK(rdma_receive_id(successor[1], NULL, &listener, NULL, NULL));
	T_EQUAL(port_of(listener), port);
	T_OK(t_result(&master));
	t_agent_stop(&master);
	for (i = 0; i < T_COUNT(workers); i++)
		T_OK(t_result(&workers[i]));
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(request_outlives_sender),
		T_PART(listener_brings_its_queue),
		T_PART(listeners_at_one_address),
		T_PART(queue_wakes_waiters),
		T_PART(moves_under_a_reader),
		T_PART(failed_send_spares_request),
		T_PART(synchronous_ids),
		T_PART(datagram_service),
		T_PART(nobody_receives),
		T_PART(receiver_dies),
		T_PART(examples),
		T_PART(wildcard_listener),
		T_PART(removal_reaches_receiver),
		{},
	};

	t_require_guest();
	device = t_plug(argv[1], 0);
	return t_run_parts(parts, &device);
}
