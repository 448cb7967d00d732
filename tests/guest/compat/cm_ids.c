// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: an id's QP, CQs and events are the program's for as long as it
 *    expects, and arguments that do no harm are accepted
 */
#include <arpa/inet.h>

#include "cm.h"

static struct t_device device;

static void leave_send_cq(bool own)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_comp_channel *channel =
		T_CHECK(ibv_create_comp_channel(id->verbs));
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(id->verbs, 8, id, channel, 0));
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);

	attr.recv_cq = cq;
	attr.send_cq = own ? cq : NULL;
	T_OK(rdma_create_qp(id, NULL, &attr));
	if (own) {
		id->send_cq = cq;
		id->send_cq_channel = channel;
	}
	rdma_destroy_qp(id);
	T_OK(ibv_destroy_cq(T_CHECK(id->send_cq)));
	T_OK(ibv_destroy_comp_channel(T_CHECK(id->send_cq_channel)));
	T_OK(rdma_destroy_id(id));
}

static void send_cq(void)
{
	leave_send_cq(true);
	leave_send_cq(false);
}

static void *destroy_qp(void *id)
{
	rdma_destroy_qp(id);
	return NULL;
}

static void qp_until_acknowledged(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD };
	struct t_pair pair = { .from = &device };
	struct ibv_async_event event;
	pthread_t thread;

	if (device.connectx) {
		puts("left out, since mlx5 has no SQD to raise the event");
		return;
	}
	t_advance(&pair, T_ESTABLISHED);
	T_OK(ibv_modify_qp(pair.client->qp, &attr, IBV_QP_STATE));
	T_OK(ibv_get_async_event(pair.client->verbs, &event));
	T_EQUAL(event.event_type, IBV_EVENT_SQ_DRAINED);
	T_OK(pthread_create(&thread, NULL, destroy_qp, pair.client));
	usleep(300000);
	T_CHECK(pair.client->qp == event.element.qp);
	ibv_ack_async_event(&event);
	T_OK(pthread_join(thread, NULL));
	T_CHECK(!pair.client->qp);
	t_close_pair(&pair);
}

/* A group that the program attached makes the destroy fail. */
static void create_after_failed_destroy(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_UDP);
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_UD);
	union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	struct ibv_qp *old;

	T_OK(rdma_create_qp(id, NULL, &attr));
	old = id->qp;
	T_OK(ibv_attach_mcast(old, &group, 0));
	rdma_destroy_qp(id);
	T_CHECK(!id->qp && !id->send_cq && !id->recv_cq);

	attr = t_qp_attr(IBV_QPT_UD);
	T_OK(rdma_create_qp(id, NULL, &attr));
	rdma_destroy_ep(id);
	T_OK(ibv_detach_mcast(old, &group, 0));
	T_OK(ibv_destroy_qp(old));
}

static void busy_srq(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_srq_init_attr srq_attr = { .attr = { 4, 1 } };
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);

	T_OK(rdma_create_srq(id, NULL, &srq_attr));
	T_OK(rdma_create_qp(id, NULL, &attr));
	rdma_destroy_srq(id);
	rdma_destroy_qp(id);
	T_OK(ibv_destroy_srq(attr.srq));
	T_OK(ibv_destroy_cq(attr.recv_cq));
	T_OK(rdma_destroy_id(id));
}

static struct rdma_addrinfo passive_info(struct sockaddr_in *address)
{
	return (struct rdma_addrinfo){
		.ai_flags = RAI_PASSIVE,
		.ai_qp_type = IBV_QPT_RC,
		.ai_port_space = RDMA_PS_TCP,
		.ai_src_addr = (void *)address,
		.ai_src_len = sizeof(*address),
	};
}

static void request_from(struct t_pair *pair, struct rdma_cm_id *listener)
{
	t_advance(pair, T_LISTENING);
	pair->address.sin_port = rdma_get_src_port(listener);
	t_advance(pair, T_ROUTE_RESOLVED);
	T_OK(rdma_connect(pair->client, NULL));
}

static void request_with_smaller_qp(void)
{
	struct sockaddr_in address = t_address(&device, 0);
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct rdma_addrinfo info = passive_info(&address);
	struct t_pair pair = { .from = &device };
	struct rdma_cm_id *listener, *id;

	attr.cap.max_send_sge = 10000;
	T_OK(rdma_create_ep(&listener, &info, NULL, &attr));
	T_OK(rdma_listen(listener, 1));
	request_from(&pair, listener);
	T_ERRNO(rdma_get_request(listener, &id), -1, EINVAL);

	id = T_CHECK(listener->event)->id;
	attr.cap.max_send_sge = 1;
	T_OK(rdma_create_qp(id, NULL, &attr));
	rdma_destroy_ep(id);
	rdma_destroy_ep(listener);
	t_close_pair(&pair);
}

static struct rdma_cm_id *request;

static int get_request(struct rdma_cm_id *listener)
{
	return rdma_get_request(listener, &request);
}

static void *destroy_id(void *id)
{
	T_OK(rdma_destroy_id(id));
	return NULL;
}

/* The acceptor starts before rdma_listen(), and ends after the listener. */
static void acceptor_thread(void)
{
	struct rdma_cm_id *listener = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct t_pair pair = { .from = &device };
	struct t_call call;
	pthread_t thread;

	listener->context = &call;
	t_block(&call, get_request, listener);
	T_OK(rdma_listen(listener, 1));
	request_from(&pair, listener);
	T_OK(t_finish(&call, 20));

	T_OK(pthread_create(&thread, NULL, destroy_id, listener));
	usleep(300000);
	T_CHECK(request->event->listen_id->context == &call);
	T_OK(rdma_destroy_id(request));
	T_OK(pthread_join(thread, NULL));
	t_close_pair(&pair);
}

static void unused_arguments(void)
{
	struct t_device other = t_plug("siw", 1);
	struct sockaddr_in address = t_address(&device, 0);
	struct rdma_addrinfo *result, info = passive_info(&address);
	struct rdma_cm_id *id, *elsewhere;

	info.ai_dst_len = 4096;
	info.ai_connect_len = 4096;
	elsewhere = t_bound_id(NULL, &other, RDMA_PS_TCP);
	T_OK(rdma_create_ep(&id, &info, elsewhere->pd, NULL));
	rdma_destroy_ep(id);
	rdma_destroy_ep(elsewhere);
	T_OK(rdma_getaddrinfo(device.ip, "7471", &info, &result));
	rdma_freeaddrinfo(result);
	t_unplug(&other);
}

static void datagram_post_on_connected_qp(void)
{
	struct t_pair pair = { .from = &device };
	struct ibv_sge none = {};
	struct ibv_wc wc;

	t_advance(&pair, T_ESTABLISHED);
	T_OK(rdma_post_recvv(pair.server, NULL, &none, 1));
	T_OK(rdma_post_ud_send(pair.client, NULL, NULL, 0, NULL, 0, NULL, 0));
	T_EQUAL(rdma_get_recv_comp(pair.server, &wc), 1);
	T_OK(wc.status);
	t_close_pair(&pair);
}

/* A server takes the event to keep its private data, which an accept frees. */
static void kept_request_event(void)
{
	struct rdma_conn_param param = { .private_data = "hello", .private_data_len = 6 };
	struct t_pair pair = { .from = &device };
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	t_advance(&pair, T_ROUTE_RESOLVED);
	T_OK(rdma_migrate_id(pair.listener, NULL));
	T_OK(rdma_connect(pair.client, &param));
	T_OK(rdma_get_request(pair.listener, &id));
	event = id->event;
	id->event = NULL;
	T_OK(rdma_reject(id, NULL, 0));
	T_OK(rdma_destroy_id(id));
	T_OK(strcmp(event->param.conn.private_data, "hello"));
	T_OK(rdma_ack_cm_event(event));
	t_close_pair(&pair);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(send_cq),
		T_PART(qp_until_acknowledged),
		T_PART(create_after_failed_destroy),
		T_PART(busy_srq),
		T_PART(request_with_smaller_qp),
		T_PART(acceptor_thread),
		T_PART(kept_request_event),
		T_PART(unused_arguments),
		T_PART(datagram_post_on_connected_qp),
		{},
	};

	device = t_plug("rxe", 0);
	return t_run_parts(parts, &device);
}
