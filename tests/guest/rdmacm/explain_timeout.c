// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: under IBV_SHOW_WARNINGS a connect to a silent peer says so, once
 *   the kernel has given up after more than a minute
 * Cases: rxe connectx
 * Topic: explain
 * Tier: matrix
 * Timeout: 300
 */
#include <arpa/inet.h>

#include "cm.h"
#include "said.h"

int main(int argc, char *argv[])
{
	struct t_device device = t_plug(argv[1], 0);
	struct sockaddr_in peer = t_address(&device, 7000);
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct rdma_cm_id *id;
	char command[200];

	peer.sin_addr.s_addr = htonl(ntohl(peer.sin_addr.s_addr) + 50);
	sprintf(command, "ip neighbour replace %s lladdr 02:00:00:00:00:50 dev %s",
		inet_ntoa(peer.sin_addr), device.netdev);
	T_OK(system(command));
	T_OK(setenv("IBV_SHOW_WARNINGS", "1", 1));
	t_catch_stderr();

	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	T_OK(rdma_resolve_addr(id, NULL, (void *)&peer, T_PATIENCE_MS));
	T_OK(rdma_resolve_route(id, T_PATIENCE_MS));
	T_OK(rdma_create_qp(id, NULL, &attr));
	T_ERRNO(rdma_connect(id, NULL), -1, ETIMEDOUT);
	T_SAID("no answer came in time");
	rdma_destroy_ep(id);
	t_unplug(&device);
	return 0;
}
