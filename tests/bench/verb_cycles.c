// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * verb_cycles DEVICE: creates and destroys each kind of object, in a function
 * of its own whose instructions callgrind can count.
 */
#include "helpers.h"

#define MEASURED __attribute__((noinline, noclone))

static struct ibv_ah_attr ah = { .is_global = 1, .port_num = 1 };
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

MEASURED void measured_PD(void)
{
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(context))));
}

MEASURED void measured_MR(void)
{
	T_OK(ibv_dereg_mr(T_CHECK(ibv_reg_mr(pd, &ah, sizeof(ah), 0))));
}

MEASURED void measured_AH(void)
{
	T_OK(ibv_destroy_ah(T_CHECK(ibv_create_ah(pd, &ah))));
}

MEASURED void measured_QP(void)
{
	T_OK(ibv_destroy_qp(t_create_qp(pd, cq, IBV_QPT_RC)));
}

int main(int argc, char *argv[])
{
	int i;

	context = t_open(argv[1]);
	pd = T_CHECK(ibv_alloc_pd(context));
	cq = T_CHECK(ibv_create_cq(context, 32, NULL, NULL, 0));
	T_OK(ibv_query_gid(context, 1, 0, &ah.grh.dgid));
	for (i = 0; i < 100; i++) {
		measured_PD();
		measured_MR();
		measured_AH();
		measured_QP();
	}
	return 0;
}
