// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * hand_over ADDRESS: connections that a listener accepts in place, taking turns
 * with ones that it sends to a worker. Prints four times for each turn: from
 * rdma_create_id() and from rdma_connect() until the client is established, in
 * place and then through the hand-over.
 * Needs: series
 */
#include <signal.h>
#include <sys/socket.h>

#include "cm.h"

#define TURNS 200
#define WARM_UP 10

static struct t_device device;
static int queue[2], progress[2];

static void tell(int value)
{
	T_EQUAL(write(progress[1], &value, sizeof(value)), sizeof(value));
}

static int await(void)
{
	int value;

	T_EQUAL(read(progress[0], &value, sizeof(value)), sizeof(value));
	return value;
}

static void serve(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);

	T_OK(rdma_create_qp(id, NULL, &attr));
	T_OK(rdma_accept(id, NULL));
	t_cm_expect(id->channel, RDMA_CM_EVENT_ESTABLISHED);
	t_cm_expect(id->channel, RDMA_CM_EVENT_DISCONNECTED);
	rdma_destroy_ep(id);
	tell(0);
}

static void worker(void *unused)
{
	struct rdma_event_channel *channel = T_CHECK(rdma_create_event_channel());
	struct rdma_cm_id *id;

	/* Keeps the default PD, as a busy worker's other clients would. */
	t_bound_id(channel, &device, RDMA_PS_TCP);
	for (;;) {
		T_OK(rdma_receive_id(queue[1], channel, &id, NULL, NULL));
		serve(id);
	}
}

static void master(void *unused)
{
	struct rdma_event_channel *channel = T_CHECK(rdma_create_event_channel());
	struct rdma_cm_id *id = t_bound_id(channel, &device, RDMA_PS_TCP);
	struct rdma_cm_event *event;
	bool send;

	T_OK(rdma_listen(id, 1));
	tell(ntohs(rdma_get_src_port(id)));
	for (send = false;; send = !send) {
		event = t_cm_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
		id = event->id;
		T_OK(rdma_ack_cm_event(event));
		if (send)
			T_OK(rdma_send_id(queue[0], id, NULL, 0));
		else
			serve(id);
	}
}

static void call(struct rdma_event_channel *channel, int port, bool counts)
{
	struct sockaddr_in address = t_address(&device, port);
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	double start = t_now(), asked, end;
	struct rdma_cm_id *id;

	T_OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	T_OK(rdma_resolve_addr(id, NULL, (void *)&address, T_PATIENCE_MS));
	t_cm_expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	T_OK(rdma_resolve_route(id, T_PATIENCE_MS));
	t_cm_expect(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	T_OK(rdma_create_qp(id, NULL, &attr));
	asked = t_now();
	T_OK(rdma_connect(id, NULL));
	t_cm_expect(channel, RDMA_CM_EVENT_ESTABLISHED);
	end = t_now();

	T_OK(rdma_disconnect(id));
	await();
	rdma_destroy_ep(id);
	if (counts)
		printf("%.9f %.9f\n", end - start, end - asked);
}

int main(int argc, char *argv[])
{
	struct rdma_event_channel *channel;
	pid_t servers[2];
	int i, port;

	device.ip = argv[1];
	T_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, queue));
	T_OK(pipe(progress));
	servers[0] = t_spawn(worker, NULL);
	servers[1] = t_spawn(master, NULL);
	close(progress[1]);
	port = await();

	channel = T_CHECK(rdma_create_event_channel());
	t_bound_id(channel, &device, RDMA_PS_TCP);
	for (i = -2 * WARM_UP; i < 2 * TURNS; i++)
		call(channel, port, i >= 0);
	kill(servers[0], SIGKILL);
	kill(servers[1], SIGKILL);
	return 0;
}
