// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * passer request|listener|receive: sends an id to the socket that is its input,
 * or accepts one from there. Exits with that call's errno. It is compiled in the
 * last release's tree, with that tree's helpers.
 */
#include "cm.h"

static struct t_device device = { .ip = "192.0.2.1" };

static int receive(void)
{
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	char data[RDMA_MAX_ID_DATA];
	size_t length = sizeof(data);
	struct rdma_cm_id *id;

	if (rdma_receive_id(STDIN_FILENO, NULL, &id, data, &length))
		return errno;
	T_OK(strcmp(data, "hello"));
	T_OK(rdma_create_qp(id, NULL, &attr));
	T_OK(rdma_accept(id, NULL));
	return 0;
}

int main(int argc, char *argv[])
{
	struct t_pair pair = { .from = &device, .to = &device };

	if (!strcmp(argv[1], "receive"))
		return receive();
	if (!strcmp(argv[1], "listener")) {
		t_advance(&pair, T_CONNECTING);
		return rdma_send_id(STDIN_FILENO, pair.listener, "hello", 6) ? errno : 0;
	}
	t_advance(&pair, T_REQUESTED);
	rdma_destroy_qp(pair.server);
	T_OK(rdma_send_id(STDIN_FILENO, pair.server, "hello", 6));
	t_cm_expect(pair.active, RDMA_CM_EVENT_ESTABLISHED);
	return 0;
}
