// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* A server that accepts on one port and rejects on another, on both devices. */
#include "calls.h"
#include "cm.h"

static void listen_on(struct rdma_event_channel *channel,
		      const struct t_device *on, enum rdma_port_space space,
		      int port)
{
	struct sockaddr_in address = t_address(on, port);
	struct rdma_cm_id *id;

	T_OK(rdma_create_id(channel, &id, NULL, space));
	T_OK(rdma_bind_addr(id, (void *)&address));
	T_OK(rdma_listen(id, 16));
}

/* Returns whether the id is still needed. The client may have gone already. */
static bool answer(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = t_qp_attr(id->qp_type);

	if (ntohs(rdma_get_src_port(id)) == PORT_REJECTS) {
		rdma_reject(id, "no", 3);
		return false;
	}
	if (rdma_create_qp(id, NULL, &attr))
		return false;
	id->context = T_CHECK(rdma_reg_msgs(id, buffer, BUFFER_SIZE));
	while (attr.cap.max_recv_wr--)
		T_OK(rdma_post_recv(id, NULL, buffer, BUFFER_SIZE, id->context));
	return !rdma_accept(id, NULL) && id->ps == RDMA_PS_TCP;
}

void run_peer(void)
{
	struct rdma_event_channel *channel = T_CHECK(rdma_create_event_channel());
	enum rdma_cm_event_type type;
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	int port;

	for (port = PORT_ACCEPTS; port <= PORT_REJECTS; port++) {
		listen_on(channel, &rxe, RDMA_PS_TCP, port);
		listen_on(channel, &rxe, RDMA_PS_UDP, port);
		listen_on(channel, &siw, RDMA_PS_TCP, port);
	}
	puts("listening");
	for (;;) {
		T_OK(rdma_get_cm_event(channel, &event));
		id = event->id;
		type = event->event;
		T_OK(rdma_ack_cm_event(event));
		if (type == RDMA_CM_EVENT_ESTABLISHED ||
		    (type == RDMA_CM_EVENT_CONNECT_REQUEST && answer(id)))
			continue;
		if (type == RDMA_CM_EVENT_DISCONNECTED)
			rdma_disconnect(id);
		if (id->context)
			T_OK(rdma_dereg_mr(id->context));
		rdma_destroy_ep(id);
	}
}
