// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * data_path PROVIDER: posts and polls, each in a function of its own whose
 * instructions callgrind can count. A post's result is checked there, as in a program.
 */
#include "objects.h"

#define MEASURED __attribute__((noinline, noclone))

MEASURED void measured_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	if (ibv_post_send(qp, wr, &wr))
		abort();
}

MEASURED void measured_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr)
{
	if (ibv_post_recv(qp, wr, &wr))
		abort();
}

MEASURED int measured_poll_cq(struct ibv_cq *cq, struct ibv_wc *wc)
{
	return ibv_poll_cq(cq, 1, wc);
}

int main(int argc, char *argv[])
{
	struct t_device device = t_plug(argv[1], 0);
	struct t_objects objects = t_create_all(argv[1], device.name);
	struct ibv_mr *mr = objects.of[T_MR];
	struct ibv_sge sge = { (uintptr_t)mr->addr, 8, mr->lkey };
	struct ibv_recv_wr recv = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_send_wr send = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
	};
	struct ibv_wc wc;
	int i;

	for (i = 0; i < T_QUEUE_DEPTH / 2; i++) {
		measured_post_recv(objects.of[T_QP], &recv);
		measured_post_send(objects.of[T_QP], &send);
	}
	/* So that every run polls the same completions */
	sleep(1);
	for (i = 0; i < T_QUEUE_DEPTH; i++)
		T_CHECK(measured_poll_cq(objects.of[T_CQ], &wc) >= 0);
	t_destroy_all(&objects);
	T_OK(ibv_close_device(objects.context));
	t_unplug(&device);
	return 0;
}
