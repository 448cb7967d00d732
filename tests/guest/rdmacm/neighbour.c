// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the event that a changed neighbour entry causes is no answer to
 *    a synchronous call
 * Topic: errors
 */
#include "cm.h"

static struct t_device device;

static void queue_stray_event(struct rdma_cm_id *id)
{
	t_change_neighbour(&device);
	t_await_input(id->channel->fd);
}

static int connect_id(struct rdma_cm_id *id)
{
	return rdma_connect(id, NULL);
}

static void connect_and_disconnect(void)
{
	struct t_pair pair = { .from = &device };
	struct t_call call;

	t_advance(&pair, T_ROUTE_RESOLVED);
	T_OK(rdma_migrate_id(pair.client, NULL));
	queue_stray_event(pair.client);
	t_block(&call, connect_id, pair.client);
	pair.step = T_CONNECTING;
	t_advance(&pair, T_REQUESTED);
	t_change_neighbour(&device);
	t_advance(&pair, T_ACCEPTED);
	T_OK(t_finish(&call, 20));
	T_EQUAL(pair.client->event->event, RDMA_CM_EVENT_ESTABLISHED);
	t_cm_expect(pair.passive, RDMA_CM_EVENT_ESTABLISHED);

	/* One event is read by the program, and one by the disconnect. */
	queue_stray_event(pair.client);
	t_cm_expect(pair.client->channel, RDMA_CM_EVENT_UNREACHABLE);
	queue_stray_event(pair.client);
	t_exchange(pair.client, pair.server);
	t_block(&call, rdma_disconnect, pair.client);
	t_cm_expect(pair.passive, RDMA_CM_EVENT_DISCONNECTED);
	T_OK(rdma_disconnect(pair.server));
	T_OK(t_finish(&call, 20));
	T_EQUAL(pair.client->event->event, RDMA_CM_EVENT_DISCONNECTED);
	t_close_pair(&pair);
}

static void refuse(enum rdma_port_space space)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, space);
	struct sockaddr_in nobody = t_address(&device, 7471);

	T_OK(rdma_resolve_addr(id, NULL, (void *)&nobody, T_PATIENCE_MS));
	T_OK(rdma_resolve_route(id, T_PATIENCE_MS));
	queue_stray_event(id);
	T_ERRNO(rdma_connect(id, &(struct rdma_conn_param){}), -1, ECONNREFUSED);
	T_OK(rdma_destroy_id(id));
}

static void refused(void)
{
	refuse(RDMA_PS_TCP);
	refuse(RDMA_PS_UDP);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(connect_and_disconnect),
		T_PART(refused),
		{},
	};

	t_require_guest();
	device = t_plug("rxe", 0);
	return t_run_parts(parts, &device);
}
