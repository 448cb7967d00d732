/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* Listeners, clients and sockets for the tests of rdma_send_id(). */
#ifndef T_HANDOVER_H
#define T_HANDOVER_H

#include <poll.h>
#include <sys/socket.h>

#include "cm.h"
#include "sharing.h"

static struct t_device device;
/* Ids are sent to the first and received from the second. */
static int ends[2];

static inline void open_sockets(int type)
{
	T_OK(socketpair(AF_UNIX, type, 0, ends));
}

static inline bool is_readable(int fd)
{
	return poll(&(struct pollfd){ fd, POLLIN }, 1, 0) == 1;
}

static inline struct rdma_event_channel *new_channel(void)
{
	return T_CHECK(rdma_create_event_channel());
}

static inline int port_of(struct rdma_cm_id *id)
{
	return ntohs(rdma_get_src_port(id));
}

static inline struct rdma_cm_id *new_listener(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id = t_bound_id(channel, &device, RDMA_PS_TCP);

	T_OK(rdma_listen(id, 64));
	return id;
}

static inline bool port_is_free(int port)
{
	struct sockaddr_in address = t_address(&device, port);
	struct rdma_cm_id *id;
	bool is_free;

	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	is_free = !rdma_bind_addr(id, (void *)&address);
	T_OK(rdma_destroy_id(id));
	return is_free;
}

/* Starts to connect, on a channel of its own, with the tag as private data. */
static inline struct rdma_cm_id *call_in(enum rdma_port_space space, int port,
					 int tag)
{
	struct ibv_qp_init_attr attr =
		t_qp_attr(space == RDMA_PS_TCP ? IBV_QPT_RC : IBV_QPT_UD);
	struct sockaddr_in address = t_address(&device, port);
	struct rdma_conn_param param = {
		.private_data = &tag,
		.private_data_len = sizeof(tag),
		.responder_resources = 2,
		.initiator_depth = 3,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
	struct rdma_cm_id *id;

	T_OK(rdma_create_id(NULL, &id, NULL, space));
	T_OK(rdma_resolve_addr(id, NULL, (void *)&address, T_PATIENCE_MS));
	T_OK(rdma_resolve_route(id, T_PATIENCE_MS));
	T_OK(rdma_migrate_id(id, new_channel()));
	T_OK(rdma_create_qp(id, NULL, &attr));
	T_OK(rdma_connect(id, &param));
	return id;
}

static inline struct rdma_cm_id *call(int port, int tag)
{
	return call_in(RDMA_PS_TCP, port, tag);
}

/* Destroys an id and the channel that it alone uses. */
static inline void hang_up(struct rdma_cm_id *id)
{
	struct rdma_event_channel *channel = id->channel;

	rdma_destroy_ep(id);
	rdma_destroy_event_channel(channel);
}

static inline int tag_of(struct rdma_cm_event *event)
{
	int tag;

	T_CHECK(event->param.conn.private_data_len >= sizeof(tag));
	memcpy(&tag, event->param.conn.private_data, sizeof(tag));
	return tag;
}

/* The next event on the listener's channel must be a request for it. */
static inline struct rdma_cm_id *next_request(struct rdma_cm_id *listener,
					      int *tag)
{
	struct rdma_cm_event *event =
		t_cm_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_cm_id *id = event->id;

	T_CHECK(event->listen_id == listener);
	T_CHECK(id->verbs && id->context == listener->context);
	if (tag)
		*tag = tag_of(event);
	T_OK(rdma_ack_cm_event(event));
	return id;
}

static inline void accept_with(struct rdma_cm_id *id, int tag)
{
	struct ibv_qp_init_attr attr = t_qp_attr(id->qp_type);
	struct rdma_conn_param param = {
		.private_data = &tag,
		.private_data_len = sizeof(tag),
		.responder_resources = RDMA_MAX_RESP_RES,
		.initiator_depth = RDMA_MAX_INIT_DEPTH,
		.rnr_retry_count = 7,
	};

	T_OK(rdma_create_qp(id, NULL, &attr));
	T_OK(rdma_accept(id, &param));
}

static inline void expect_accepted(struct rdma_cm_id *client, int tag)
{
	struct rdma_cm_event *event =
		t_cm_event(client->channel, RDMA_CM_EVENT_ESTABLISHED);

	T_EQUAL(tag_of(event), tag);
	T_OK(rdma_ack_cm_event(event));
}

/* Hangs up too. iWARP reports a closed TCP connection as CONNECT_ERROR. */
static inline void expect_refused(struct rdma_cm_id *client)
{
	struct rdma_cm_event *event;

	t_await_input(client->channel->fd);
	T_OK(rdma_get_cm_event(client->channel, &event));
	if (event->event != RDMA_CM_EVENT_REJECTED)
		T_EQUAL(event->event, RDMA_CM_EVENT_CONNECT_ERROR);
	T_OK(rdma_ack_cm_event(event));
	hang_up(client);
}

/* Accepts an asynchronous request, transfers data, and ends both sides. */
static inline void serve_here(struct rdma_cm_id *request,
			      struct rdma_cm_id *client)
{
	struct rdma_event_channel *channel = new_channel();

	T_OK(rdma_migrate_id(request, channel));
	accept_with(request, 1);
	expect_accepted(client, 1);
	t_cm_expect(channel, RDMA_CM_EVENT_ESTABLISHED);
	t_exchange(client, request);
	hang_up(client);
	hang_up(request);
}

static inline struct rdma_cm_id *receive(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;

	T_OK(rdma_receive_id(ends[1], channel, &id, NULL, NULL));
	return id;
}

/* What the process holds once librdmacm has opened the device. */
static inline struct t_usage usage_when_idle(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);

	if (device.connectx)
		t_fill_uar_pool(id->verbs);
	T_OK(rdma_destroy_id(id));
	return t_usage();
}

#endif
