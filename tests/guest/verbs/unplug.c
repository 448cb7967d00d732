// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: data moves between two QPs, and an unplug is real
 * Cases: rxe siw rxe-wait siw-wait
 */
#include "helpers.h"

int main(int argc, char *argv[])
{
	struct t_usage before = t_usage();
	struct t_device device = t_plug(argv[1], 0);
	struct ibv_context *context = t_open(device.name);
	struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(context));
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(context, 32, NULL, NULL, 0));
	struct ibv_qp *active = t_create_qp(pd, cq, IBV_QPT_RC);
	struct ibv_qp *passive = t_create_qp(pd, cq, IBV_QPT_RC);
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND }, *bad_send;
	struct ibv_sge none = {};
	struct ibv_recv_wr recv = { .sg_list = &none, .num_sge = 1 }, *bad_recv;
	struct ibv_async_event event;
	struct t_link link;

	if (!device.waits) {
		link = t_connect(&device, active, passive);
		T_OK(ibv_post_recv(passive, &recv, &bad_recv));
		T_OK(ibv_post_send(active, &send, &bad_send));
		t_complete(cq);
		t_complete(cq);
		t_disconnect(&link);
	}
	T_OK(ibv_destroy_qp(active));
	T_OK(ibv_destroy_qp(passive));

	t_unplug(&device);
	if (!device.waits) {
		do {
			T_OK(ibv_get_async_event(context, &event));
			ibv_ack_async_event(&event);
		} while (event.event_type != IBV_EVENT_DEVICE_FATAL);
		T_ERRNO(ibv_alloc_pd(context), NULL, EIO);
		t_inject_eio(true);
		T_EQUAL(ibv_dealloc_pd(pd), EIO);
		t_inject_eio(false);
	}
	T_OK(ibv_destroy_cq(cq));
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(context));
	t_await_unplug(&device);
	if (device.waits)
		t_check_usage(before);
	return 0;
}
