// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Queue pairs and connections, made with released calls only. */
#include <poll.h>

#include "helpers.h"

#define PATIENCE_MS 20000

struct ibv_qp *t_create_qp(struct ibv_pd *pd, struct ibv_cq *cq,
			   enum ibv_qp_type type)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { 16, 16, 1, 1 },
		.qp_type = type,
		.sq_sig_all = 1,
	};

	return T_CHECK(ibv_create_qp(pd, &attr));
}

void t_fill_uar_pool(struct ibv_context *context)
{
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(context, 1, NULL, NULL, 0));
	struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(context));
	struct ibv_qp *qps[16];
	size_t i;

	for (i = 0; i < T_COUNT(qps); i++)
		qps[i] = t_create_qp(pd, cq, IBV_QPT_RC);
	while (i--)
		T_OK(ibv_destroy_qp(qps[i]));
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_destroy_cq(cq));
}

struct rdma_cm_event *t_cm_event(struct rdma_event_channel *channel,
				 enum rdma_cm_event_type type)
{
	struct pollfd fd = { .fd = channel->fd, .events = POLLIN };
	struct rdma_cm_event *event;

	if (poll(&fd, 1, PATIENCE_MS) != 1)
		T_FAIL("no %s came", rdma_event_str(type));
	T_OK(rdma_get_cm_event(channel, &event));
	if (event->event != type)
		T_FAIL("got %s (status %d), not %s",
		       rdma_event_str(event->event), event->status,
		       rdma_event_str(type));
	return event;
}

void t_cm_expect(struct rdma_event_channel *channel,
		 enum rdma_cm_event_type type)
{
	T_OK(rdma_ack_cm_event(t_cm_event(channel, type)));
}

static void move_qp(struct rdma_cm_id *id, struct ibv_qp *qp,
		    enum ibv_qp_state last)
{
	struct ibv_qp_attr attr;
	int state, mask;

	for (state = IBV_QPS_INIT; state <= last; state++) {
		attr.qp_state = state;
		T_OK(rdma_init_qp_attr(id, &attr, &mask));
		T_OK(ibv_modify_qp(qp, &attr, mask));
	}
}

/* With no subnet manager and no address, the CM cannot find a path. */
static void connect_by_lid(struct ibv_qp *qp, struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		.port_num = 1,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.ah_attr = { .dlid = 1, .port_num = 1 },
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	T_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX |
			   IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	T_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
			   IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MIN_RNR_TIMER |
			   IBV_QP_MAX_DEST_RD_ATOMIC));
	attr.qp_state = IBV_QPS_RTS;
	T_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT |
			   IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
			   IBV_QP_MAX_QP_RD_ATOMIC));
}

static struct t_link connect_by_cm(const struct t_device *device,
				   struct ibv_qp *active, struct ibv_qp *passive)
{
	bool iwarp = active->context->device->transport_type ==
		     IBV_TRANSPORT_IWARP;
	struct sockaddr_in address = t_address(device, 0);
	struct rdma_conn_param param = {
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
	struct rdma_cm_event *request;
	struct rdma_cm_id *listener;
	struct t_link link;

	link.channel[0] = T_CHECK(rdma_create_event_channel());
	link.channel[1] = T_CHECK(rdma_create_event_channel());
	T_OK(rdma_create_id(link.channel[1], &listener, NULL, RDMA_PS_TCP));
	T_OK(rdma_bind_addr(listener, (void *)&address));
	T_OK(rdma_listen(listener, 1));
	address.sin_port = rdma_get_src_port(listener);

	T_OK(rdma_create_id(link.channel[0], &link.id[0], NULL, RDMA_PS_TCP));
	T_OK(rdma_resolve_addr(link.id[0], NULL, (void *)&address,
			       PATIENCE_MS));
	t_cm_expect(link.channel[0], RDMA_CM_EVENT_ADDR_RESOLVED);
	T_OK(rdma_resolve_route(link.id[0], PATIENCE_MS));
	t_cm_expect(link.channel[0], RDMA_CM_EVENT_ROUTE_RESOLVED);
	move_qp(link.id[0], active, IBV_QPS_INIT);
	param.qp_num = active->qp_num;
	T_OK(rdma_connect(link.id[0], &param));

	request = t_cm_event(link.channel[1], RDMA_CM_EVENT_CONNECT_REQUEST);
	link.id[1] = request->id;
	T_OK(rdma_ack_cm_event(request));
	move_qp(link.id[1], passive, iwarp ? IBV_QPS_RTR : IBV_QPS_RTS);
	param.qp_num = passive->qp_num;
	T_OK(rdma_accept(link.id[1], &param));

	if (iwarp) {
		t_cm_expect(link.channel[0], RDMA_CM_EVENT_ESTABLISHED);
	} else {
		t_cm_expect(link.channel[0], RDMA_CM_EVENT_CONNECT_RESPONSE);
		move_qp(link.id[0], active, IBV_QPS_RTS);
		T_OK(rdma_establish(link.id[0]));
	}
	t_cm_expect(link.channel[1], RDMA_CM_EVENT_ESTABLISHED);
	T_OK(rdma_destroy_id(listener));
	return link;
}

struct t_link t_connect(const struct t_device *device, struct ibv_qp *active,
			struct ibv_qp *passive)
{
	if (device->ip)
		return connect_by_cm(device, active, passive);
	connect_by_lid(active, passive);
	connect_by_lid(passive, active);
	return (struct t_link){};
}

void t_disconnect(struct t_link *link)
{
	int i;

	for (i = 0; i < 2 && link->id[i]; i++) {
		T_OK(rdma_destroy_id(link->id[i]));
		rdma_destroy_event_channel(link->channel[i]);
	}
}

struct ibv_wc t_complete(struct ibv_cq *cq)
{
	double deadline = t_now() + PATIENCE_MS / 1000;
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc)) && t_now() < deadline)
		usleep(200);
	T_EQUAL(count, 1);
	if (wc.status)
		T_FAIL("completion: %s", ibv_wc_status_str(wc.status));
	return wc;
}
