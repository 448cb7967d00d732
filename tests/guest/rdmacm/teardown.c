// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: destroying an id's parts leaves nothing, also after a failure
 *    or a removal
 */
#include <arpa/inet.h>

#include "cm.h"

static struct t_device device;
static struct sockaddr_in group;
static struct t_usage at_start;

/* The context closes only if nothing is left on it. */
static void check_nothing_left(bool removed)
{
	if (!removed)
		t_unplug(&device);
	T_CHECK(!rdma_get_devices(NULL));
	t_check_usage(at_start);
}

static void cqs(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(id->verbs, 8, NULL, NULL, 0));
	struct t_usage before = t_usage();
	struct ibv_qp_init_attr attr;
	int own;

	for (own = 0; own < 4; own++) {
		attr = t_qp_attr(IBV_QPT_RC);
		attr.recv_cq = own & 1 ? cq : NULL;
		attr.send_cq = own & 2 ? cq : NULL;
		T_OK(rdma_create_qp(id, NULL, &attr));
		rdma_destroy_qp(id);
		/* Beside a receive CQ of its own, the send CQ is the program's. */
		if (own == 1) {
			T_OK(ibv_destroy_cq(id->send_cq));
			T_OK(ibv_destroy_comp_channel(id->send_cq_channel));
			id->send_cq = NULL;
			id->send_cq_channel = NULL;
		}
		T_EQUAL(t_usage().fds, before.fds);
	}
	T_OK(ibv_destroy_cq(cq));
	T_OK(rdma_destroy_id(id));
	check_nothing_left(false);
}

static void retry(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);

	attr.cap.max_send_sge = 10000;
	T_ERRNO(rdma_create_qp(id, NULL, &attr), -1, EINVAL);
	T_CHECK(!attr.send_cq && !attr.recv_cq);
	/* A queue of no entries gets no CQ, which the QP cannot do without. */
	attr = t_qp_attr(IBV_QPT_RC);
	attr.cap.max_send_wr = 0;
	T_ERRNO(rdma_create_qp(id, NULL, &attr), -1, EINVAL);
	attr = t_qp_attr(IBV_QPT_RC);
	attr.cap.max_recv_wr = 0;
	T_ERRNO(rdma_create_qp(id, NULL, &attr), -1, EINVAL);
	attr = t_qp_attr(IBV_QPT_RC);
	T_OK(rdma_create_qp(id, NULL, &attr));
	rdma_destroy_ep(id);
	check_nothing_left(false);
}

static struct rdma_cm_id *request_endpoint(struct t_pair *pair)
{
	struct sockaddr_in address = t_address(&device, 0);
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct rdma_addrinfo info = {
		.ai_flags = RAI_PASSIVE,
		.ai_qp_type = IBV_QPT_RC,
		.ai_port_space = RDMA_PS_TCP,
		.ai_src_addr = (void *)&address,
		.ai_src_len = sizeof(address),
	};
	struct rdma_cm_id *listener;

	T_OK(rdma_create_ep(&listener, &info, NULL, &attr));
	T_OK(rdma_listen(listener, 1));
	t_advance(pair, T_LISTENING);
	pair->address.sin_port = rdma_get_src_port(listener);
	t_advance(pair, T_ROUTE_RESOLVED);
	T_OK(rdma_connect(pair->client, NULL));
	return listener;
}

static void request(void)
{
	struct t_pair refused = { .from = &device }, taken = refused;
	struct rdma_cm_id *id, *listener = request_endpoint(&refused);

	t_fail_command(0, ENOMEM);
	T_ERRNO(rdma_get_request(listener, &id), -1, ENOMEM);
	t_cm_expect(refused.active, RDMA_CM_EVENT_REJECTED);
	T_OK(rdma_destroy_id(listener));
	t_close_pair(&refused);

	listener = request_endpoint(&taken);
	T_OK(rdma_get_request(listener, &id));
	rdma_destroy_ep(listener);
	rdma_destroy_ep(id);
	t_close_pair(&taken);
	check_nothing_left(false);
}

static void old_kernel_allowed(void)
{
	struct ibv_srq_init_attr srq = { .attr = { 4, 1 } };
	struct t_pair pair = { .from = &device };
	struct ibv_mr *mr;

	t_advance(&pair, T_ADDR_RESOLVED);
	T_OK(rdma_create_srq(pair.client, NULL, &srq));
	t_advance(&pair, T_ESTABLISHED);
	mr = T_CHECK(rdma_reg_msgs(pair.client, &srq, sizeof(srq)));
	t_unplug(&device);
	t_inject_eio(true);
	t_close_pair(&pair);
	T_OK(rdma_dereg_mr(mr));
	check_nothing_left(true);
}

static struct rdma_cm_id *join(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id = t_bound_id(channel, &device, RDMA_PS_UDP);
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_UD);

	T_OK(rdma_create_qp(id, NULL, &attr));
	T_OK(rdma_join_multicast(id, (void *)&group, NULL));
	return id;
}

static void groups(void)
{
	struct rdma_cm_id *id = join(NULL);

	rdma_destroy_ep(id);
	id = join(NULL);
	T_OK(rdma_leave_multicast(id, (void *)&group));
	rdma_destroy_ep(id);
	check_nothing_left(false);
}

static atomic_bool acknowledged;

static void *acknowledge_late(void *event)
{
	usleep(300000);
	acknowledged = true;
	T_OK(rdma_ack_cm_event(event));
	return NULL;
}

static void group_events(void)
{
	struct rdma_event_channel *channel = T_CHECK(rdma_create_event_channel());
	struct rdma_cm_id *queued, *held = join(channel);
	struct rdma_cm_event *event;
	pthread_t thread;

	event = t_cm_event(channel, RDMA_CM_EVENT_MULTICAST_JOIN);
	queued = join(channel);
	t_await_input(channel->fd);
	t_unplug(&device);

	T_OK(pthread_create(&thread, NULL, acknowledge_late, event));
	T_OK(rdma_leave_multicast(held, (void *)&group));
	T_CHECK(acknowledged);
	T_OK(pthread_join(thread, NULL));
	rdma_destroy_ep(held);

	T_OK(rdma_leave_multicast(queued, (void *)&group));
	t_cm_expect(channel, RDMA_CM_EVENT_DEVICE_REMOVAL);
	rdma_destroy_ep(queued);
	rdma_destroy_event_channel(channel);
	check_nothing_left(true);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(cqs),
		T_PART(retry),
		T_PART(request),
		T_PART(old_kernel_allowed),
		T_PART(groups),
		T_PART(group_events),
		{},
	};

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	device = t_plug("rxe", 0);
	group = t_address(&device, 0);
	group.sin_addr.s_addr = inet_addr("233.252.0.1");
	at_start = t_usage();
	return t_run_parts(parts, &device);
}
