// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Both ends of a connection, taken step by step in one thread. */
#include <fcntl.h>
#include <poll.h>

#include "cm.h"

struct ibv_qp_init_attr t_qp_attr(enum ibv_qp_type type)
{
	return (struct ibv_qp_init_attr){
		.cap = { 4, 4, 1, 1 },
		.qp_type = type,
		.sq_sig_all = 1,
	};
}

struct rdma_cm_id *t_bound_id(struct rdma_event_channel *channel,
			      const struct t_device *device,
			      enum rdma_port_space space)
{
	struct sockaddr_in address = t_address(device, 0);
	struct rdma_cm_id *id;

	T_OK(rdma_create_id(channel, &id, NULL, space));
	T_OK(rdma_bind_addr(id, (void *)&address));
	return id;
}

void t_set_nonblocking(int fd)
{
	T_OK(fcntl(fd, F_SETFL, O_NONBLOCK));
}

void t_await_input(int fd)
{
	struct pollfd input = { .fd = fd, .events = POLLIN };

	T_EQUAL(poll(&input, 1, T_PATIENCE_MS), 1);
}

static struct rdma_conn_param give_qp(struct t_pair *pair,
				      struct rdma_cm_id *id,
				      struct ibv_qp **own)
{
	struct rdma_conn_param param = {
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct ibv_cq *cq;

	if (!pair->own_qps) {
		if (!id->qp)
			T_OK(rdma_create_qp(id, pair->pd, &attr));
		return param;
	}
	if (!*own) {
		cq = T_CHECK(ibv_create_cq(id->verbs, 32, NULL, NULL, 0));
		*own = t_create_qp(id->pd, cq, IBV_QPT_RC);
	}
	param.qp_num = (*own)->qp_num;
	return param;
}

static void take_step(struct t_pair *pair)
{
	struct sockaddr_in source = t_address(pair->from, 0);
	struct rdma_conn_param param;
	struct rdma_cm_event *event;

	switch (++pair->step) {
	case T_FRESH:
		break;
	case T_BOUND:
		pair->address = t_address(pair->to, 0);
		T_OK(rdma_bind_addr(pair->listener, (void *)&pair->address));
		pair->address.sin_port = rdma_get_src_port(pair->listener);
		T_OK(rdma_bind_addr(pair->client, (void *)&source));
		break;
	case T_LISTENING:
		T_OK(rdma_listen(pair->listener, 4));
		break;
	case T_ADDR_RESOLVED:
		T_OK(rdma_resolve_addr(pair->client, NULL,
				       (void *)&pair->address, T_PATIENCE_MS));
		t_cm_expect(pair->active, RDMA_CM_EVENT_ADDR_RESOLVED);
		break;
	case T_ROUTE_RESOLVED:
		T_OK(rdma_resolve_route(pair->client, T_PATIENCE_MS));
		t_cm_expect(pair->active, RDMA_CM_EVENT_ROUTE_RESOLVED);
		give_qp(pair, pair->client, &pair->client_qp);
		break;
	case T_CONNECTING:
		param = give_qp(pair, pair->client, &pair->client_qp);
		T_OK(rdma_connect(pair->client, &param));
		t_await_input(pair->passive->fd);
		break;
	case T_REQUESTED:
		event = t_cm_event(pair->passive, RDMA_CM_EVENT_CONNECT_REQUEST);
		pair->server = event->id;
		T_OK(rdma_ack_cm_event(event));
		give_qp(pair, pair->server, &pair->server_qp);
		break;
	case T_ACCEPTED:
		param = give_qp(pair, pair->server, &pair->server_qp);
		T_OK(rdma_accept(pair->server, &param));
		break;
	case T_ESTABLISHED:
		if (pair->own_qps && !strcmp(pair->from->driver, "rxe")) {
			t_cm_expect(pair->active, RDMA_CM_EVENT_CONNECT_RESPONSE);
			T_OK(rdma_establish(pair->client));
		} else {
			t_cm_expect(pair->active, RDMA_CM_EVENT_ESTABLISHED);
		}
		t_cm_expect(pair->passive, RDMA_CM_EVENT_ESTABLISHED);
		break;
	case T_DISCONNECTED:
		T_OK(rdma_disconnect(pair->client));
		t_cm_expect(pair->passive, RDMA_CM_EVENT_DISCONNECTED);
		T_OK(rdma_disconnect(pair->server));
		t_cm_expect(pair->active, RDMA_CM_EVENT_DISCONNECTED);
		break;
	}
}

void t_advance(struct t_pair *pair, enum t_step step)
{
	if (!pair->active) {
		pair->to = pair->to ?: pair->from;
		pair->active = T_CHECK(rdma_create_event_channel());
		pair->passive = T_CHECK(rdma_create_event_channel());
		T_OK(rdma_create_id(pair->active, &pair->client, NULL,
				    RDMA_PS_TCP));
		T_OK(rdma_create_id(pair->passive, &pair->listener, NULL,
				    RDMA_PS_TCP));
	}
	while (pair->step < step)
		take_step(pair);
}

static void close_end(struct rdma_cm_id *id, struct ibv_qp *own)
{
	struct ibv_cq *cq = own ? own->send_cq : NULL;

	if (own) {
		T_OK(ibv_destroy_qp(own));
		T_OK(ibv_destroy_cq(cq));
	}
	if (id)
		rdma_destroy_ep(id);
}

void t_close_pair(struct t_pair *pair)
{
	close_end(pair->listener, NULL);
	close_end(pair->server, pair->server_qp);
	close_end(pair->client, pair->client_qp);
	rdma_destroy_event_channel(pair->active);
	rdma_destroy_event_channel(pair->passive);
}

void t_exchange(struct rdma_cm_id *from, struct rdma_cm_id *to)
{
	char sent[64], received[sizeof(sent)] = {};
	struct ibv_mr *source = T_CHECK(rdma_reg_msgs(from, sent, sizeof(sent)));
	struct ibv_mr *sink = T_CHECK(rdma_reg_msgs(to, received, sizeof(sent)));
	struct ibv_wc wc;
	size_t i;

	for (i = 0; i < sizeof(sent); i++)
		sent[i] = random() | 1;
	T_OK(rdma_post_recv(to, NULL, received, sizeof(sent), sink));
	T_OK(rdma_post_send(from, NULL, sent, sizeof(sent), source, 0));
	T_EQUAL(rdma_get_send_comp(from, &wc), 1);
	T_OK(wc.status);
	T_EQUAL(rdma_get_recv_comp(to, &wc), 1);
	T_OK(wc.status);
	T_OK(memcmp(sent, received, sizeof(sent)));
	T_OK(rdma_dereg_mr(source));
	T_OK(rdma_dereg_mr(sink));
}
