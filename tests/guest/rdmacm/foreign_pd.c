// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: QPs, SRQs and endpoints take a PD of any context of the device
 * Cases: rxe siw
 */
#include "cm.h"

static void connect_by_qp(const struct t_device *device, struct ibv_pd *pd)
{
	struct t_pair pair = { .from = device, .pd = pd };

	t_advance(&pair, T_ESTABLISHED);
	T_CHECK(pair.client->verbs != pd->context);
	T_CHECK(pair.client->send_cq->context == pd->context);
	t_exchange(pair.client, pair.server);
	t_exchange(pair.server, pair.client);
	t_close_pair(&pair);
}

static void connect_by_srq(const struct t_device *device, struct ibv_pd *pd)
{
	struct ibv_srq_init_attr attr = { .attr = { 4, 1 } };
	struct t_pair pair = { .from = device };

	t_advance(&pair, T_ADDR_RESOLVED);
	T_OK(rdma_create_srq(pair.client, pd, &attr));
	t_advance(&pair, T_ESTABLISHED);
	T_CHECK(pair.client->qp->pd == pd);
	t_exchange(pair.server, pair.client);
	t_close_pair(&pair);
}

static int create_ep(struct rdma_cm_id **id, const struct t_device *device,
		     int flags, struct ibv_pd *pd)
{
	struct rdma_addrinfo *info, hints = { .ai_flags = flags,
					      .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	int ret;

	T_OK(rdma_getaddrinfo(device->ip, "7471", &hints, &info));
	ret = rdma_create_ep(id, info, pd, &attr);
	rdma_freeaddrinfo(info);
	return ret;
}

static int connect_id(struct rdma_cm_id *id)
{
	return rdma_connect(id, NULL);
}

static void connect_by_ep(const struct t_device *device, struct ibv_pd *pd)
{
	struct rdma_cm_id *listener, *client, *server;
	struct t_call call;

	T_OK(create_ep(&listener, device, RAI_PASSIVE, pd));
	T_OK(rdma_listen(listener, 1));
	T_OK(create_ep(&client, device, 0, pd));
	t_block(&call, connect_id, client);
	T_OK(rdma_get_request(listener, &server));
	T_OK(rdma_accept(server, NULL));
	T_OK(t_finish(&call, 20));
	T_CHECK(client->qp->pd == pd && server->qp->pd == pd);
	t_exchange(client, server);
	rdma_destroy_ep(server);
	rdma_destroy_ep(client);
	rdma_destroy_ep(listener);
}

/* Only the PD's own context can make a QP with more than a PD. */
static void create_extended(const struct t_device *device, struct ibv_pd *pd)
{
	struct rdma_cm_id *id = t_bound_id(NULL, device, RDMA_PS_TCP);
	struct ibv_srq_init_attr_ex srq = {
		.attr = { 4, 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = IBV_SRQT_XRC,
		.pd = pd,
	};
	struct ibv_qp_init_attr_ex qp = {
		.cap = { 4, 4, 1, 1 },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};

	T_ERRNO(rdma_create_srq_ex(id, &srq), -1, EINVAL);
	srq.srq_type = IBV_SRQT_BASIC;
	T_OK(rdma_create_srq_ex(id, &srq));
	if (!strcmp(device->driver, "rxe"))
		qp.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	T_OK(rdma_create_qp_ex(id, &qp));
	T_CHECK(id->qp->context == pd->context);
	rdma_destroy_ep(id);
}

static void refuse_other_device(struct ibv_pd *pd)
{
	struct t_device other = t_plug("rxe", 1);
	struct rdma_cm_id *id = t_bound_id(NULL, &other, RDMA_PS_TCP);
	struct ibv_srq_init_attr srq = { .attr = { 4, 1 } };
	struct ibv_qp_init_attr qp = t_qp_attr(IBV_QPT_RC);

	T_ERRNO(rdma_create_qp(id, pd, &qp), -1, EINVAL);
	T_ERRNO(rdma_create_srq(id, pd, &srq), -1, EINVAL);
	T_OK(rdma_destroy_id(id));
	T_ERRNO(create_ep(&id, &other, 0, pd), -1, EINVAL);
}

int main(int argc, char *argv[])
{
	struct t_device device = t_plug(argv[1], 0);
	struct ibv_context *context = t_open(device.name);
	struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(context));

	connect_by_qp(&device, pd);
	connect_by_srq(&device, pd);
	connect_by_ep(&device, pd);
	create_extended(&device, pd);
	refuse_other_device(pd);
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(context));
	return 0;
}
