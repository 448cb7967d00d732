// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: requests move between processes, and are rejected if nobody
 *   receives them, at whatever moment a sender or a receiver is killed
 * Cases: rxe siw
 * Needs: series
 * Timeout: 300
 */
#include <signal.h>
#include <sys/resource.h>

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
	T_OK(rdma_send_id(ends[0], next_request(listener, NULL), NULL, 0));
	id = receive(NULL);
	T_CHECK(id->ps == RDMA_PS_UDP && id->qp_type == IBV_QPT_UD);
	accept_with(id, 0);
	event = t_cm_event(client->channel, RDMA_CM_EVENT_ESTABLISHED);
	T_EQUAL(event->param.ud.qp_num, id->qp->qp_num);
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
	hang_up(listener);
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

static long writes_left;

static void count_write(void)
{
	if (!--writes_left)
		raise(SIGKILL);
	t_after_write = count_write;
}

/* Each returns 1 if the call made fewer commands than it was allowed. */
static long agent_send_and_die(long writes)
{
	struct rdma_cm_id *id = next_request(listener, NULL);

	writes_left = writes;
	t_after_write = count_write;
	T_OK(rdma_send_id(ends[0], id, NULL, 0));
	t_after_write = NULL;
	return 1;
}

static long agent_receive_and_die(long writes)
{
	usage_when_idle();
	writes_left = writes;
	t_after_write = count_write;
	receive(NULL);
	t_after_write = NULL;
	return 1;
}

/* Returns whether the agent got through the call, and ends it either way. */
static bool survives(struct t_agent *agent, long (*function)(long), long writes)
{
	bool done;
	char byte;

	t_send_call(agent, function, writes);
	t_await_input(agent->socket);
	done = recv(agent->socket, &byte, 1, MSG_PEEK) > 0;
	t_agent_kill(agent);
	return done;
}

/* Another request is queued meanwhile, and must come to no harm. */
static void killed_at_each_command(void)
{
	struct rdma_cm_id *client, *queued, *id;
	struct t_agent agent;
	bool done = false;
	int port, step;

	open_sockets(SOCK_SEQPACKET);
	for (step = 1; !done; step++) {
		agent = t_agent_start();
		port = t_call(&agent, agent_listen, 0);
		client = call(port, 0);
		queued = call(port, 0);
		done = survives(&agent, agent_send_and_die, step);
		if (done)
			T_OK(rdma_destroy_id(receive(NULL)));
		expect_refused(client);
		expect_refused(queued);
	}
	T_CHECK(step > 2);

	port = agent_listen(0);
	for (step = 1, done = false; !done; step++) {
		agent = t_agent_start();
		client = call(port, 0);
		T_OK(rdma_send_id(ends[0], next_request(listener, NULL), NULL, 0));
		queued = call(port, 0);
		id = next_request(listener, NULL);
		T_OK(rdma_send_id(ends[0], id, NULL, 0));
		done = survives(&agent, agent_receive_and_die, step);
		expect_refused(client);
		T_OK(rdma_receive_id(ends[1], new_channel(), &id, NULL, NULL));
		serve_here(id, queued);
	}
	T_CHECK(step > 2);
}

static long agent_receive_too_little(long unused)
{
	struct rdma_cm_id *id;

	T_ERRNO(rdma_receive_id(ends[1], NULL, &id, NULL, NULL), -1, EMSGSIZE);
	return 0;
}

static long agent_receive_without_fds(long unused)
{
	struct rdma_cm_id *id;

	usage_when_idle();
	T_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }));
	while (dup(ends[1]) >= 0)
		;
	T_ERRNO(rdma_receive_id(ends[1], NULL, &id, &unused, &(size_t){ 1 }), -1,
		EMFILE);
	return 0;
}

static long agent_receive_byte(long room)
{
	char data[RDMA_MAX_ID_DATA];
	size_t length = room;
	struct rdma_cm_id *id;

	T_OK(rdma_receive_id(ends[1], NULL, &id, data, &length));
	return rdma_destroy_id(id);
}

/* The worker that has waited longest leaves the message; the next must wake. */
static void wake_up_is_not_lost(void)
{
	long (*const failures[])(long) = { agent_receive_too_little,
					   agent_receive_without_fds };
	struct t_agent first, second;
	struct rdma_cm_id *client;
	int i, port;

	open_sockets(SOCK_SEQPACKET);
	port = agent_listen(0);
	for (i = 0; i < 2 * T_COUNT(failures); i++) {
		first = t_agent_start();
		second = t_agent_start();
		t_send_call(&first, failures[i / 2], 0);
		usleep(500000);
		t_send_call(&second, agent_receive_byte,
			    i % 2 ? RDMA_MAX_ID_DATA : 1);
		usleep(500000);
		client = call(port, 0);
		T_OK(rdma_send_id(ends[0], next_request(listener, NULL), "", 1));
		t_await_input(second.socket);
		T_OK(t_result(&second));
		t_agent_kill(&first);
		t_agent_kill(&second);
		expect_refused(client);
	}
}

static int served[2];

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
	return dispatch(listener, ends[0]);
}

static void examples(void)
{
	struct t_agent master, workers[3];
	struct rdma_cm_id *client;
	int i, port, tag;

	open_sockets(SOCK_SEQPACKET);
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
	t_agent_kill(&master);
	for (i = 0; i < T_COUNT(workers); i++)
		T_OK(t_result(&workers[i]));
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(request_outlives_sender),
		T_PART(synchronous_ids),
		T_PART(datagram_service),
		T_PART(nobody_receives),
		T_PART(receiver_dies),
		T_PART(killed_at_each_command),
		T_PART(wake_up_is_not_lost),
		T_PART(examples),
		{},
	};

	t_require_guest();
	device = t_plug(argv[1], 0);
	return t_run_parts(parts, &device);
}
