// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: objects of two contexts do not bind because handles coincide
 * Cases: rxe siw
 */
#include "helpers.h"

struct set {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
};

static struct set make_set(const char *name)
{
	struct ibv_srq_init_attr attr = { .attr = { 4, 1 } };
	struct set set;

	set.context = t_open(name);
	set.pd = T_CHECK(ibv_alloc_pd(set.context));
	set.cq = T_CHECK(ibv_create_cq(set.context, 32, NULL, NULL, 0));
	set.srq = T_CHECK(ibv_create_srq(set.pd, &attr));
	return set;
}

static void free_set(struct set set)
{
	T_OK(ibv_destroy_srq(set.srq));
	T_OK(ibv_destroy_cq(set.cq));
	T_OK(ibv_dealloc_pd(set.pd));
	T_OK(ibv_close_device(set.context));
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *send_cq,
				struct ibv_cq *recv_cq, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = send_cq,
		.recv_cq = recv_cq,
		.srq = srq,
		.cap = { 4, 4, 1, 1 },
		.qp_type = IBV_QPT_RC,
	};

	return ibv_create_qp(pd, &attr);
}

int main(int argc, char *argv[])
{
	struct t_usage before = t_usage();
	struct t_device device = t_plug(argv[1], 0);
	struct set a = make_set(device.name), b = make_set(device.name);
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = a.cq,
		.recv_cq = a.cq,
		.cap = { 4, 4, 1, 1 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = b.pd,
	};
	struct ibv_mr *mr = T_CHECK(ibv_reg_mr(a.pd, &attr, sizeof(attr), 0));

	T_EQUAL(a.cq->handle, b.cq->handle);
	T_ERRNO(create_qp(a.pd, b.cq, a.cq, a.srq), NULL, EINVAL);
	T_ERRNO(create_qp(a.pd, a.cq, b.cq, a.srq), NULL, EINVAL);
	T_ERRNO(create_qp(a.pd, a.cq, a.cq, b.srq), NULL, EINVAL);
	if (!strcmp(argv[1], "rxe"))
		T_ERRNO(ibv_create_qp_ex(a.context, &attr), NULL, EINVAL);
	T_ERRNO(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, b.pd, NULL, 0, 0),
		IBV_REREG_MR_ERR_CMD, EINVAL);
	T_OK(ibv_destroy_qp(T_CHECK(create_qp(a.pd, a.cq, a.cq, a.srq))));

	/* Two ibv_contexts on one kernel context may mix */
	if (!T_UNPATCHED) {
		struct ibv_context *twin =
			T_CHECK(ibv_import_device(dup(a.context->cmd_fd)));
		struct ibv_pd *pd = T_CHECK(ibv_import_pd(twin, a.pd->handle));

		T_ERRNO(create_qp(pd, b.cq, b.cq, NULL), NULL, EINVAL);
		T_OK(ibv_destroy_qp(T_CHECK(create_qp(pd, a.cq, a.cq, NULL))));
		ibv_unimport_pd(pd);
		T_OK(ibv_close_device(twin));
	}

	T_OK(ibv_dereg_mr(mr));
	free_set(a);
	free_set(b);
	t_check_usage(before);
	return 0;
}
