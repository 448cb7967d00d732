// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: rdma_move_qp() negotiates ECE as rdma_create_qp()'s QPs do, and
 *    takes every type of QP
 * Needs: series
 * Topic: own-qp
 *
 * Soft-RoCE has neither ECE nor XRC. The verbs below pose as a device that has,
 * so the CM's messages are real and the device's part is not.
 */
#include <dlfcn.h>

#include "cm.h"

enum { VENDOR = 0x1234, ACTIVE_HAS = 6, PASSIVE_HAS = 3 };

static struct t_device device;

static struct side {
	uint32_t vendor, has, options;
	int sets;
} active, passive;
static struct t_pair pair;

/* rdma_create_qp() asks before the QP is on its id. */
static struct side *side_of(struct ibv_qp *qp)
{
	if (qp == pair.client_qp || qp == pair.client->qp)
		return &active;
	return pair.server ? &passive : &active;
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	struct side *side = side_of(qp);

	*ece = (struct ibv_ece){ side->vendor,
				 side->sets ? side->options : side->has };
	return side->vendor ? 0 : EOPNOTSUPP;
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	struct side *side = side_of(qp);

	T_EQUAL(ece->vendor_id, side->vendor);
	T_CHECK(qp->state <= IBV_QPS_INIT);
	side->options = ece->options & side->has;
	side->sets++;
	return side->vendor ? 0 : EOPNOTSUPP;
}

static void move(struct rdma_cm_id *id, struct ibv_qp *qp,
		 enum ibv_qp_state state)
{
	if (qp)
		T_OK(rdma_move_qp(id, qp, state, NULL, 0));
}

static void connect_pair(bool own_active, bool own_passive)
{
	pair = (struct t_pair){ .from = &device, .own_qps = own_active };
	t_advance(&pair, T_ROUTE_RESOLVED);
	move(pair.client, pair.client_qp, IBV_QPS_INIT);
	t_advance(&pair, T_CONNECTING);
	pair.own_qps = own_passive;
	t_advance(&pair, T_REQUESTED);
	move(pair.server, pair.server_qp, IBV_QPS_INIT);
	move(pair.server, pair.server_qp, IBV_QPS_RTS);
	t_advance(&pair, T_ACCEPTED);
	t_cm_expect(pair.active, own_active ? RDMA_CM_EVENT_CONNECT_RESPONSE :
					      RDMA_CM_EVENT_ESTABLISHED);
	move(pair.client, pair.client_qp, IBV_QPS_RTS);
	t_close_pair(&pair);
}

static void negotiate(void)
{
	int own, other_vendor;

	for (other_vendor = 0; other_vendor < 2; other_vendor++) {
		for (own = 0; own < 4; own++) {
			active = (struct side){ VENDOR, ACTIVE_HAS };
			passive = (struct side){ VENDOR + other_vendor,
						 PASSIVE_HAS };
			connect_pair(own & 1, own & 2);
			T_EQUAL(active.sets, 1);
			T_EQUAL(passive.sets, 1);
			T_EQUAL(active.options,
				other_vendor ? 0 : ACTIVE_HAS & PASSIVE_HAS);
			T_EQUAL(passive.options, active.options);
		}
	}
}

static void left_to_program(void)
{
	struct ibv_ece ece = { VENDOR, 1 };

	active = (struct side){ VENDOR, ACTIVE_HAS };
	pair = (struct t_pair){ .from = &device, .own_qps = true };
	t_advance(&pair, T_ROUTE_RESOLVED);
	T_OK(rdma_set_local_ece(pair.client, &ece));
	move(pair.client, pair.client_qp, IBV_QPS_INIT);
	t_advance(&pair, T_ACCEPTED);
	T_OK(rdma_get_remote_ece(pair.server, &ece));
	T_EQUAL(ece.options, 1);
	t_cm_expect(pair.active, RDMA_CM_EVENT_CONNECT_RESPONSE);
	move(pair.client, pair.client_qp, IBV_QPS_RTS);
	T_EQUAL(active.sets, 0);
	t_close_pair(&pair);
}

static struct ibv_qp *replace_qp(struct ibv_qp *qp, enum ibv_qp_type type)
{
	struct ibv_pd *pd = qp->pd;
	struct ibv_cq *cq = qp->send_cq;

	T_OK(ibv_destroy_qp(qp));
	return t_create_qp(pd, cq, type);
}

static void unreliable(void)
{
	struct ibv_recv_wr *bad_recv, recv = {};
	struct ibv_send_wr *bad, send = { .opcode = IBV_WR_SEND };

	pair = (struct t_pair){ .from = &device, .own_qps = true };
	t_advance(&pair, T_ROUTE_RESOLVED);
	pair.client_qp = replace_qp(pair.client_qp, IBV_QPT_UD);
	T_ERRNO(rdma_move_qp(pair.client, pair.client_qp, IBV_QPS_INIT, NULL, 0),
		-1, EINVAL);
	pair.client_qp = replace_qp(pair.client_qp, IBV_QPT_UC);
	t_advance(&pair, T_REQUESTED);
	pair.server_qp = replace_qp(pair.server_qp, IBV_QPT_UC);
	move(pair.server, pair.server_qp, IBV_QPS_RTS);
	t_advance(&pair, T_ACCEPTED);
	t_cm_expect(pair.active, RDMA_CM_EVENT_CONNECT_RESPONSE);
	move(pair.client, pair.client_qp, IBV_QPS_RTS);
	T_OK(rdma_establish(pair.client));

	T_OK(ibv_post_recv(pair.server_qp, &recv, &bad_recv));
	T_OK(ibv_post_send(pair.client_qp, &send, &bad));
	t_complete(pair.server_qp->recv_cq);
	t_close_pair(&pair);
}

static int masks[IBV_QPS_RTS + 1];

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int (*real)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask) =
		dlvsym(RTLD_NEXT, "ibv_modify_qp", "IBVERBS_1.1");

	if (qp->qp_type != IBV_QPT_XRC_SEND && qp->qp_type != IBV_QPT_XRC_RECV)
		return real(qp, attr, mask);
	masks[attr->qp_state] = mask;
	return 0;
}

/* The masks are those that the kernel's table of transitions requires. */
static void extended(void)
{
	const int rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
			IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	const int rts = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_SQ_PSN;
	struct ibv_qp qp = { .qp_type = IBV_QPT_XRC_SEND };

	pair = (struct t_pair){ .from = &device, .own_qps = true };
	t_advance(&pair, T_REQUESTED);
	qp.context = pair.server->verbs;
	move(pair.server, &qp, IBV_QPS_RTS);
	T_EQUAL(masks[IBV_QPS_RTR], rtr);
	T_EQUAL(masks[IBV_QPS_RTS], rts | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				    IBV_QP_MAX_QP_RD_ATOMIC);
	qp.qp_type = IBV_QPT_XRC_RECV;
	move(pair.server, &qp, IBV_QPS_RTS);
	T_EQUAL(masks[IBV_QPS_RTR],
		rtr | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	T_EQUAL(masks[IBV_QPS_RTS], rts);
	t_close_pair(&pair);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(negotiate),
		T_PART(left_to_program),
		T_PART(unreliable),
		T_PART(extended),
		{},
	};

	device = t_plug("rxe", 0);
	return t_run_parts(parts, &device);
}
