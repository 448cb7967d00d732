// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * device_return: removes rxe0 and adds it again. Prints two times for each turn,
 * from the start of the addition until a client has its first byte: from a
 * server that a monitor wakes, and from one that tries to bind every 100 ms.
 * The server tells the client when it listens, so that only the server waits.
 * Needs: series
 */
#include <signal.h>

#include "cm.h"

#define TURNS 20
#define RETRY_US 100000

static struct t_device device = { "rxe0", "rxe", "net0", "192.0.2.1" };
static int to_server[2], to_client[2];

static void tell(int *pipe, int value)
{
	T_EQUAL(write(pipe[1], &value, sizeof(value)), sizeof(value));
}

static int await(int *pipe)
{
	int value;

	T_EQUAL(read(pipe[0], &value, sizeof(value)), sizeof(value));
	return value;
}

static void await_added(struct ibv_device_monitor *monitor)
{
	struct ibv_device_event event;

	do
		T_OK(ibv_get_device_event(monitor, &event));
	while (event.event_type != IBV_DEVICE_EVENT_ADDED ||
	       strcmp(event.name, device.name));
}

static struct rdma_cm_id *listen_when_possible(int retry_us)
{
	struct sockaddr_in address = t_address(&device, 0);
	struct rdma_cm_id *id;

	for (;;) {
		T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
		if (!rdma_bind_addr(id, (void *)&address) && !rdma_listen(id, 1))
			return id;
		T_OK(rdma_destroy_id(id));
		usleep(retry_us);
	}
}

static void serve_once(bool with_monitor)
{
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct ibv_device_monitor *monitor = NULL;
	struct rdma_cm_id *listener, *id;
	char byte = 1;

	if (with_monitor)
		monitor = T_CHECK(ibv_create_device_monitor());
	tell(to_client, 0);
	if (monitor)
		await_added(monitor);
	/* The kernel's CM may learn of the device a moment after verbs do. */
	listener = listen_when_possible(monitor ? 1000 : RETRY_US);
	tell(to_client, ntohs(rdma_get_src_port(listener)));

	attr.cap.max_inline_data = 1;
	T_OK(rdma_get_request(listener, &id));
	T_OK(rdma_create_qp(id, NULL, &attr));
	T_OK(rdma_accept(id, NULL));
	T_OK(rdma_post_send(id, NULL, &byte, 1, NULL, IBV_SEND_INLINE));

	await(to_server);
	rdma_destroy_ep(id);
	rdma_destroy_ep(listener);
	if (monitor)
		T_OK(ibv_destroy_device_monitor(monitor));
	tell(to_client, 0);
}

static void server(void *unused)
{
	for (;;)
		serve_once(await(to_server));
}

static double measure(bool with_monitor, int phase_us)
{
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct sockaddr_in address;
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	struct ibv_wc wc;
	char byte = 0;
	double time;

	t_delete_link(&device);
	tell(to_server, with_monitor);
	await(to_client);
	usleep(RETRY_US + phase_us);

	time = t_now();
	t_add_link(&device);
	address = t_address(&device, await(to_client));
	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	T_OK(rdma_resolve_addr(id, NULL, (void *)&address, T_PATIENCE_MS));
	T_OK(rdma_resolve_route(id, T_PATIENCE_MS));
	T_OK(rdma_create_qp(id, NULL, &attr));
	mr = T_CHECK(rdma_reg_msgs(id, &byte, 1));
	T_OK(rdma_post_recv(id, NULL, &byte, 1, mr));
	T_OK(rdma_connect(id, NULL));
	T_EQUAL(rdma_get_recv_comp(id, &wc), 1);
	time = t_now() - time;
	T_CHECK(!wc.status && byte == 1);

	tell(to_server, 0);
	rdma_destroy_qp(id);
	T_OK(rdma_dereg_mr(mr));
	rdma_destroy_ep(id);
	await(to_client);
	return time;
}

int main(void)
{
	pid_t child;
	int i;

	t_require_guest();
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	T_OK(pipe(to_server));
	T_OK(pipe(to_client));
	child = t_spawn(server, NULL);
	close(to_client[1]);

	measure(true, 0);
	/* The returns are spread evenly over the retry interval. */
	for (i = 0; i < TURNS; i++) {
		printf("%.9f\n", measure(true, i * RETRY_US / TURNS));
		printf("%.9f\n", measure(false, i * RETRY_US / TURNS));
	}
	kill(child, SIGKILL);
	return 0;
}
