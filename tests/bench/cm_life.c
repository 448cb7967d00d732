// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* For strace: a process's first and last ids and lists, then a failing call. */
#include "cm.h"

int main(void)
{
	struct t_device device = { .ip = t_own_address() };
	struct rdma_cm_id *id;
	int round;

	/* This loads the providers, whose files differ between builds. */
	ibv_free_device_list(T_CHECK(ibv_get_device_list(NULL)));
	T_CHECK(access("begin", F_OK));
	for (round = 0; round < 3; round++) {
		T_OK(rdma_destroy_id(t_bound_id(NULL, &device, RDMA_PS_TCP)));
		rdma_free_devices(T_CHECK(rdma_get_devices(NULL)));
	}
	id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	T_CHECK(access("end", F_OK));

	T_ERRNO(rdma_reject(id, NULL, 0), -1, EINVAL);
	T_CHECK(access("failed", F_OK));
	return rdma_destroy_id(id);
}
