// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: rdma_move_qp() connects a program's own QPs, and says when it
 *    is too early
 * Cases: rxe siw
 * Needs: series
 */
#include "cm.h"

#define TUNED (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_MAX_QP_RD_ATOMIC | \
	       IBV_QP_MIN_RNR_TIMER)

static const struct ibv_qp_attr tuned = {
	.timeout = 19,
	.retry_cnt = 5,
	.max_rd_atomic = 1,
	.min_rnr_timer = 12,
};

static char data[2][8];

static void rdma_op(struct ibv_qp *qp, enum ibv_wr_opcode opcode,
		    struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)data[0], sizeof(data[0]), mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.wr.rdma = { (uintptr_t)data[1], mr->rkey },
	};

	T_OK(ibv_post_send(qp, &wr, &bad));
	t_complete(qp->send_cq);
}

static void write_and_read_back(struct ibv_qp *qp)
{
	struct ibv_mr *mr = T_CHECK(ibv_reg_mr(qp->pd, data, sizeof(data),
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
		IBV_ACCESS_REMOTE_READ));

	memset(data, 0, sizeof(data));
	strcpy(data[0], "moved");
	rdma_op(qp, IBV_WR_RDMA_WRITE, mr);
	memset(data[0], 0, sizeof(data[0]));
	rdma_op(qp, IBV_WR_RDMA_READ, mr);
	T_OK(strcmp(data[0], "moved"));
	T_OK(ibv_dereg_mr(mr));
}

static void check_tuned(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	T_OK(ibv_query_qp(qp, &attr, TUNED | IBV_QP_STATE, &init));
	T_EQUAL(attr.qp_state, IBV_QPS_RTS);
	T_EQUAL(attr.timeout, tuned.timeout);
	T_EQUAL(attr.retry_cnt, tuned.retry_cnt);
	T_EQUAL(attr.min_rnr_timer, tuned.min_rnr_timer);
}

static void flush(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	struct ibv_wc wc;

	T_OK(rdma_move_qp(id, qp, IBV_QPS_ERR, NULL, 0));
	while (!ibv_poll_cq(qp->recv_cq, 1, &wc))
		usleep(1000);
	T_EQUAL(wc.status, IBV_WC_WR_FLUSH_ERR);
}

static void refuse_bad_arguments(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	struct t_device other = t_plug("rxe", 1);
	struct rdma_cm_id *elsewhere = t_bound_id(NULL, &other, RDMA_PS_TCP);

	T_ERRNO(rdma_move_qp(NULL, qp, IBV_QPS_INIT, NULL, 0), -1, EINVAL);
	T_ERRNO(rdma_move_qp(id, NULL, IBV_QPS_INIT, NULL, 0), -1, EINVAL);
	T_ERRNO(rdma_move_qp(id, qp, IBV_QPS_SQD, NULL, 0), -1, EINVAL);
	T_ERRNO(rdma_move_qp(id, qp, IBV_QPS_INIT, NULL, TUNED), -1, EINVAL);
	T_ERRNO(rdma_move_qp(id, qp, IBV_QPS_INIT, &tuned, IBV_QP_CAP), -1,
		EINVAL);
	T_ERRNO(rdma_move_qp(elsewhere, qp, IBV_QPS_INIT, NULL, 0), -1, EINVAL);
	T_OK(rdma_destroy_id(elsewhere));
}

static void connect_qps(struct t_device *device, bool iwarp)
{
	struct t_pair pair = { .from = device, .own_qps = true };
	struct ibv_sge none = {};
	struct ibv_recv_wr *bad, recv = { .sg_list = &none, .num_sge = 1 };
	struct rdma_cm_id *unbound;
	struct ibv_qp *qp;

	t_advance(&pair, T_ROUTE_RESOLVED);
	qp = pair.client_qp;
	refuse_bad_arguments(pair.client, qp);
	T_OK(rdma_create_id(NULL, &unbound, NULL, RDMA_PS_TCP));
	T_ERRNO(rdma_move_qp(unbound, qp, IBV_QPS_INIT, NULL, 0), -1, ENOTCONN);
	T_OK(rdma_destroy_id(unbound));
	T_ERRNO(rdma_move_qp(pair.client, qp, IBV_QPS_RTR, NULL, 0), -1,
		ENOTCONN);
	T_EQUAL(qp->state, IBV_QPS_RESET);
	T_OK(rdma_move_qp(pair.client, qp, IBV_QPS_INIT, &tuned, TUNED));
	T_OK(ibv_post_recv(qp, &recv, &bad));

	t_advance(&pair, T_REQUESTED);
	T_ERRNO(rdma_move_qp(pair.client, qp, IBV_QPS_RTS, NULL, 0), -1,
		ENOTCONN);
	T_EQUAL(qp->state, IBV_QPS_INIT);
	T_OK(rdma_move_qp(pair.server, pair.server_qp, IBV_QPS_RTS, &tuned,
			  TUNED));

	t_advance(&pair, T_ACCEPTED);
	t_cm_expect(pair.active, iwarp ? RDMA_CM_EVENT_ESTABLISHED :
					 RDMA_CM_EVENT_CONNECT_RESPONSE);
	T_OK(rdma_move_qp(pair.client, qp, IBV_QPS_RTS, &tuned, TUNED));
	if (!iwarp) {
		T_OK(rdma_establish(pair.client));
		check_tuned(qp);
		check_tuned(pair.server_qp);
		T_ERRNO(rdma_move_qp(pair.client, qp, IBV_QPS_RTS, &tuned, TUNED),
			-1, EALREADY);
		T_ERRNO(rdma_move_qp(pair.client, qp, IBV_QPS_INIT, NULL, 0), -1,
			EINVAL);
	}
	t_cm_expect(pair.passive, RDMA_CM_EVENT_ESTABLISHED);
	T_OK(rdma_move_qp(pair.client, qp, IBV_QPS_RTS, NULL, 0));
	if (iwarp)
		T_ERRNO(rdma_move_qp(pair.client, pair.server_qp, IBV_QPS_RTS, NULL, 0),
			-1, EINVAL);
	write_and_read_back(qp);
	write_and_read_back(pair.server_qp);

	T_OK(rdma_disconnect(pair.client));
	flush(pair.client, qp);
	T_OK(rdma_move_qp(pair.client, qp, IBV_QPS_RESET, NULL, 0));

	t_unplug(device);
	T_EQUAL(rdma_move_qp(pair.listener, qp, IBV_QPS_INIT, NULL, 0), -1);
	T_CHECK(t_means_removal(errno));
	t_close_pair(&pair);
}

static void move_datagram_qp(const struct t_device *device)
{
	struct rdma_cm_id *id = t_bound_id(NULL, device, RDMA_PS_UDP);
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(id->verbs, 32, NULL, NULL, 0));
	struct ibv_qp *qp = t_create_qp(id->pd, cq, IBV_QPT_UD);
	struct ibv_qp_attr attr = { .qkey = 77 };
	struct ibv_qp_init_attr init;

	T_OK(rdma_move_qp(id, qp, IBV_QPS_RTS, &attr, IBV_QP_QKEY));
	T_OK(ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_QKEY, &init));
	T_EQUAL(attr.qp_state, IBV_QPS_RTS);
	T_EQUAL(attr.qkey, 77);
	T_OK(ibv_destroy_qp(qp));
	T_OK(ibv_destroy_cq(cq));
	T_OK(rdma_destroy_id(id));
}

int main(int argc, char *argv[])
{
	struct t_device device = t_plug(argv[1], 0);
	bool iwarp = !strcmp(argv[1], "siw");

	if (!iwarp)
		move_datagram_qp(&device);
	connect_qps(&device, iwarp);
	return 0;
}
