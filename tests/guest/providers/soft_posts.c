// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a post that rxe or siw refuses is named, sets errno and is never
 *   sent, and rxe's ibv_wr calls send their inline data
 * Cases: rxe siw
 * Topic: explain
 */
#include "cm.h"

static char received[32];

static void post_recv(struct ibv_qp *qp, struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)received, sizeof(received), mr->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	T_OK(ibv_post_recv(qp, &wr, &bad));
}

static void refuse(struct ibv_qp *qp, bool rxe)
{
	struct ibv_send_wr *bad_send = NULL, send = { .opcode = IBV_WR_SEND };
	struct ibv_recv_wr *bad_recv = NULL, recv = {};
	int ret;

	errno = 0;
	ret = T_CHECK(ibv_post_send(qp, &send, &bad_send));
	T_EQUAL(errno, ret);
	T_CHECK(bad_send == &send);
	if (rxe) {
		T_ERRNO(ibv_post_recv(qp, &recv, &bad_recv), EINVAL, EINVAL);
		T_CHECK(bad_recv == &recv);
	}
	T_ERRNO(ibv_query_ece(qp, &(struct ibv_ece){}), EOPNOTSUPP, EOPNOTSUPP);
}

static void send_inline(struct ibv_qp *qp, bool by_wr_calls)
{
	char first[] = "in", second[] = "line", whole[] = "inline";
	struct ibv_data_buf list[] = { { first, 2 }, { second, 5 } };
	struct ibv_sge sge = { (uintptr_t)whole, 7, 0 };
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE,
		.sg_list = &sge, .num_sge = 1,
	};
	struct ibv_qp_ex *ex = by_wr_calls ? ibv_qp_to_qp_ex(qp) : NULL;

	if (!ex) {
		T_OK(ibv_post_send(qp, &wr, &bad));
		return;
	}
	ibv_wr_start(ex);
	ex->wr_flags = 0;
	ibv_wr_send(ex);
	/* 56.1 lacks upstream's later fix to the length of a list. */
	if (T_BASE < 65)
		ibv_wr_set_inline_data(ex, whole, 7);
	else
		ibv_wr_set_inline_data_list(ex, 2, list);
	T_OK(ibv_wr_complete(ex));
}

int main(int argc, char *argv[])
{
	struct t_device device = t_plug(argv[1], 0);
	struct ibv_context *context = t_open(device.name);
	struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(context));
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(context, 8, NULL, NULL, 0));
	struct ibv_mr *mr = T_CHECK(ibv_reg_mr(pd, received, sizeof(received),
					       IBV_ACCESS_LOCAL_WRITE));
	bool rxe = !strcmp(argv[1], "rxe");
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 4, 4, 1, 1, 32 }, .pd = pd,
		.qp_type = IBV_QPT_RC, .send_ops_flags = IBV_QP_EX_WITH_SEND,
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     (rxe ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
	};
	struct ibv_qp *qp = T_CHECK(ibv_create_qp_ex(context, &attr));
	struct ibv_qp *peer = t_create_qp(pd, cq, IBV_QPT_RC);
	struct t_link link;
	int round;

	if (device.connectx)
		t_skip("mlx5 leaves the QP's state to the device");
	refuse(qp, rxe);
	link = t_connect(&device, qp, peer);
	for (round = 0; round < 2; round++) {
		memset(received, 0, sizeof(received));
		post_recv(peer, mr);
		send_inline(qp, rxe && round);
		T_EQUAL(t_complete(cq).byte_len, 7);
		T_OK(strcmp(received, "inline"));
	}
	t_disconnect(&link);
	T_OK(ibv_destroy_qp(qp) ?: ibv_destroy_qp(peer) ?: ibv_dereg_mr(mr));
	return ibv_destroy_cq(cq) ?: ibv_dealloc_pd(pd) ?: ibv_close_device(context);
}
