// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Moving data through an MR. */
#include "sharing.h"

void t_copy_through(const struct t_device *device, struct ibv_mr *mr,
		    void *from, void *to, uint32_t length)
{
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(mr->context, 32, NULL, NULL, 0));
	struct ibv_qp *sender = t_create_qp(mr->pd, cq, IBV_QPT_RC);
	struct ibv_qp *receiver = t_create_qp(mr->pd, cq, IBV_QPT_RC);
	struct ibv_sge source = { (uintptr_t)from, length, mr->lkey };
	struct ibv_sge sink = { (uintptr_t)to, length, mr->lkey };
	struct ibv_recv_wr recv = { .sg_list = &sink, .num_sge = 1 }, *bad_recv;
	struct ibv_send_wr *bad_send, send = {
		.sg_list = &source,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
	};
	struct t_link link = t_connect(device, sender, receiver);

	T_OK(ibv_post_recv(receiver, &recv, &bad_recv));
	T_OK(ibv_post_send(sender, &send, &bad_send));
	t_complete(cq);
	t_complete(cq);
	t_disconnect(&link);
	T_OK(ibv_destroy_qp(sender));
	T_OK(ibv_destroy_qp(receiver));
	T_OK(ibv_destroy_cq(cq));
}
