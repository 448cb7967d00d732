// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Makes two connections and frees them, between two marks that strace shows.
 * Another id holds the device meanwhile.
 */
#include "cm.h"

static void connect_once(const struct t_device *device)
{
	struct ibv_srq_init_attr srq = { .attr = { 4, 1 } };
	struct t_pair pair = { .from = device };

	t_advance(&pair, T_ADDR_RESOLVED);
	T_OK(rdma_create_srq(pair.client, NULL, &srq));
	t_advance(&pair, T_DISCONNECTED);
	T_OK(rdma_dereg_mr(T_CHECK(rdma_reg_msgs(pair.client, &srq, 1))));
	t_close_pair(&pair);
}

int main(void)
{
	struct t_device device = { .driver = "rxe", .ip = t_own_address() };
	struct rdma_cm_id *holder = t_bound_id(NULL, &device, RDMA_PS_TCP);

	T_CHECK(access("begin", F_OK));
	connect_once(&device);
	connect_once(&device);
	T_CHECK(access("end", F_OK));
	return rdma_destroy_id(holder);
}
