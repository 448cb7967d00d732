// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * hand_over ADDRESS: connections that a listener accepts in place, taking turns
 * with ones through rdma_acceptor. Prints four times for each turn: from
 * rdma_create_id() and from rdma_connect() until the client is established, in
 * place and then through the acceptor.
 * Needs: series
 */
#include <signal.h>
#include <sys/wait.h>

#include "cm.h"

#include "examples/rdma_acceptor.h"

#define IN_PLACE_PORT 7700
#define ACCEPTOR_PORT 7701
#define SOCKET "/tmp/hand_over.socket"
#define TURNS 200
#define WARM_UP 10

static struct t_device device;
static int progress[2];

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
	char data[RDMA_MAX_ID_DATA];
	struct rdma_cm_id *id;
	int queue;

	/* Keeps the default PD, as a busy worker's other clients would. */
	t_bound_id(channel, &device, RDMA_PS_TCP);
	while ((queue = get_queue(SOCKET)) < 0)
		usleep(10000);
	tell(0);
	for (;;) {
		T_OK(rdma_receive_id(queue, channel, &id, data,
				     &(size_t){ sizeof(data) }));
		serve(id);
	}
}

static void acceptor(void *unused)
{
	char port[16];

	snprintf(port, sizeof(port), "%d", ACCEPTOR_PORT);
	execlp("rdma_acceptor", "rdma_acceptor", "0.0.0.0", port, SOCKET, NULL);
	T_FAIL("cannot run rdma_acceptor");
}

static void in_place(void *unused)
{
	struct rdma_event_channel *channel = T_CHECK(rdma_create_event_channel());
	struct sockaddr_in any = { AF_INET, htons(IN_PLACE_PORT) };
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	t_bound_id(channel, &device, RDMA_PS_TCP);
	T_OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	T_OK(rdma_bind_addr(id, (void *)&any));
	T_OK(rdma_listen(id, 1));
	tell(0);
	for (;;) {
		event = t_cm_event(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
		id = event->id;
		T_OK(rdma_ack_cm_event(event));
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
	pid_t servers[3];
	int i;

	device.ip = argv[1];
	T_OK(pipe(progress));
	servers[0] = t_spawn(worker, NULL);
	servers[1] = t_spawn(in_place, NULL);
	servers[2] = t_spawn(acceptor, NULL);
	close(progress[1]);
	await();
	await();

	channel = T_CHECK(rdma_create_event_channel());
	t_bound_id(channel, &device, RDMA_PS_TCP);
	for (i = -2 * WARM_UP; i < 2 * TURNS; i++)
		call(channel, i % 2 ? ACCEPTOR_PORT : IN_PLACE_PORT, i >= 0);
	for (i = 0; i < T_COUNT(servers); i++) {
		kill(servers[i], SIGKILL);
		waitpid(servers[i], NULL, 0);
	}
	return 0;
}
