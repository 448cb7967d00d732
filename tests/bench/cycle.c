// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * cycle DEVICE: the life of a program that never shares. Prints the fds that a
 * context takes, then the seconds of each cycle.
 */
#include "helpers.h"

#define CYCLES 200

int main(int argc, char *argv[])
{
	struct ibv_device *device = t_open(argv[1])->device;
	int i, fds = t_usage().fds;
	static char buffer[4096];

	for (i = 0; i <= CYCLES; i++) {
		double start = t_now();
		struct ibv_context *context = T_CHECK(ibv_open_device(device));
		struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(context));
		struct ibv_mr *mr = T_CHECK(ibv_reg_mr(pd, buffer, 4096, 0));
		struct ibv_cq *cq = T_CHECK(ibv_create_cq(context, 32, NULL, NULL, 0));
		struct ibv_qp *qp = t_create_qp(pd, cq, IBV_QPT_RC);

		if (!i)
			printf("%d\n", t_usage().fds - fds);
		T_OK(ibv_destroy_qp(qp));
		T_OK(ibv_destroy_cq(cq));
		T_OK(ibv_dereg_mr(mr));
		T_OK(ibv_dealloc_pd(pd));
		T_OK(ibv_close_device(context));
		if (i)
			printf("%.9f\n", t_now() - start);
	}
	return 0;
}
