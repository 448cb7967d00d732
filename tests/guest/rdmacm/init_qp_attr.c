// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: rdma_init_qp_attr() answers as its man page's table says, and
 *    drives a program's own QPs and an address handle
 * Cases: rxe siw
 */
#include "cm.h"

#define IB_INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | \
		 IBV_QP_ACCESS_FLAGS)
#define IB_RTR (IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | \
		IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | \
		IBV_QP_MIN_RNR_TIMER)
#define IB_RTS (IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_RETRY_CNT | \
		IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT | IBV_QP_MAX_QP_RD_ATOMIC)
#define UD_INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)
#define IW_INIT (IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define REMOTE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define GRH 40

/* Each is a mask, or a negative errno. */
static void expect(int line, struct rdma_cm_id *id, int init, int rtr, int rts,
		   int access)
{
	int wanted[] = { init, rtr, rts };
	struct ibv_qp_attr attr;
	int i, mask;

	for (i = 0; i < 3; i++) {
		memset(&attr, 0xa5, sizeof(attr));
		attr.qp_state = IBV_QPS_INIT + i;
		if (rdma_init_qp_attr(id, &attr, &mask))
			mask = -errno;
		if (mask != wanted[i])
			t_fail(__FILE__, line, "state %d gives %d, not %d",
			       IBV_QPS_INIT + i, mask, wanted[i]);
		T_EQUAL(attr.qp_state, IBV_QPS_INIT + i);
		if (mask > 0 && (mask & IBV_QP_ACCESS_FLAGS))
			T_EQUAL(attr.qp_access_flags & REMOTE, access);
	}
}

#define EXPECT(...) expect(__LINE__, __VA_ARGS__)
#define EXPECT_ALL(id, result) EXPECT(id, result, result, result, 0)

static void walk_table(struct t_device *device, bool iwarp)
{
	struct t_pair pair = { .from = device, .own_qps = true };

	t_advance(&pair, T_FRESH);
	EXPECT_ALL(pair.client, -EINVAL);
	t_advance(&pair, T_BOUND);
	EXPECT_ALL(pair.client, iwarp ? IW_INIT : IB_INIT);
	t_advance(&pair, T_ROUTE_RESOLVED);
	EXPECT_ALL(pair.client, iwarp ? IW_INIT : IB_INIT);
	EXPECT_ALL(pair.listener, -EINVAL);

	t_advance(&pair, T_REQUESTED);
	if (iwarp) {
		EXPECT(pair.client, IW_INIT, IW_INIT, IBV_QP_PORT, REMOTE);
		EXPECT(pair.server, IW_INIT, IW_INIT, IBV_QP_PORT, REMOTE);
	} else {
		EXPECT(pair.client, IB_INIT, -EINVAL, -EINVAL, REMOTE);
		EXPECT(pair.server, IB_INIT, IB_RTR, IB_RTS, REMOTE);
	}

	t_advance(&pair, T_ESTABLISHED);
	if (iwarp)
		EXPECT(pair.client, IW_INIT, IW_INIT, IBV_QP_PORT, REMOTE);
	else
		EXPECT(pair.client, IB_INIT, IB_RTR, IB_RTS, REMOTE);

	t_advance(&pair, T_DISCONNECTED);
	if (!iwarp)
		EXPECT_ALL(pair.client, -EINVAL);
	t_unplug(device);
	EXPECT_ALL(pair.client, -ENXIO);
	t_close_pair(&pair);
}

static void write_both_ways(const struct t_device *device)
{
	struct ibv_context *context = t_open(device->name);
	struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(context));
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(context, 32, NULL, NULL, 0));
	struct ibv_qp *qps[] = { t_create_qp(pd, cq, IBV_QPT_RC),
				 t_create_qp(pd, cq, IBV_QPT_RC) };
	struct t_link link = t_connect(device, qps[0], qps[1]);
	static char data[3][8] = { "written" };
	struct ibv_mr *mr = T_CHECK(ibv_reg_mr(pd, data, sizeof(data),
					       IBV_ACCESS_LOCAL_WRITE | REMOTE));
	struct ibv_sge sge = { (uintptr_t)data[0], 8, mr->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };
	int i;

	for (i = 0; i < 2; i++) {
		wr.opcode = IBV_WR_RDMA_WRITE;
		wr.wr.rdma.remote_addr = (uintptr_t)data[1 + i];
		wr.wr.rdma.rkey = mr->rkey;
		T_OK(ibv_post_send(qps[i], &wr, &bad));
		t_complete(cq);
		/* iWARP completes a write before the peer has it. */
		while (strcmp(data[1 + i], data[0]))
			usleep(1000);
	}
	t_disconnect(&link);
	T_OK(ibv_destroy_qp(qps[0]));
	T_OK(ibv_destroy_qp(qps[1]));
	T_OK(ibv_dereg_mr(mr));
	T_OK(ibv_destroy_cq(cq));
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(context));
}

/* The attributes of a connection address a datagram to the same peer. */
static void send_by_address_handle(const struct t_device *device)
{
	struct rdma_cm_id *id = t_bound_id(NULL, device, RDMA_PS_UDP);
	struct t_pair pair = { .from = device, .own_qps = true };
	struct ibv_qp_init_attr init = t_qp_attr(IBV_QPT_UD);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	static char data[8 + GRH + 8] = "handled";
	struct ibv_mr *mr = T_CHECK(rdma_reg_msgs(id, data, sizeof(data)));
	struct ibv_ah *ah;
	struct ibv_wc wc;
	int mask;

	EXPECT_ALL(id, UD_INIT);
	t_advance(&pair, T_REQUESTED);
	T_OK(rdma_init_qp_attr(pair.server, &attr, &mask));
	ah = T_CHECK(ibv_create_ah(id->pd, &attr.ah_attr));

	T_OK(rdma_create_qp(id, NULL, &init));
	T_OK(rdma_post_recv(id, NULL, data + 8, GRH + 8, mr));
	T_OK(rdma_post_ud_send(id, NULL, data, 8, mr, 0, ah, id->qp->qp_num));
	T_EQUAL(rdma_get_recv_comp(id, &wc), 1);
	T_OK(wc.status);
	T_OK(strcmp(data + 8 + GRH, data));

	T_OK(ibv_destroy_ah(ah));
	T_OK(rdma_dereg_mr(mr));
	rdma_destroy_ep(id);
	t_close_pair(&pair);
}

static void refuse_null(const struct t_device *device)
{
	struct rdma_cm_id *id = t_bound_id(NULL, device, RDMA_PS_TCP);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT };
	int mask;

	T_ERRNO(rdma_init_qp_attr(NULL, &attr, &mask), -1, EINVAL);
	T_ERRNO(rdma_init_qp_attr(id, NULL, &mask), -1, EINVAL);
	T_ERRNO(rdma_init_qp_attr(id, &attr, NULL), -1, EINVAL);
	T_OK(rdma_destroy_id(id));
}

int main(int argc, char *argv[])
{
	bool iwarp = !strcmp(argv[1], "siw");
	struct t_device device = t_plug(argv[1], 0);

	write_both_ways(&device);
	if (!iwarp)
		send_by_address_handle(&device);
	walk_table(&device, iwarp);
	t_replug(&device);
	refuse_null(&device);
	return 0;
}
