// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a synchronous call waits for its own event, and only if one
 *    can come
 */
#include <signal.h>

#include "cm.h"

static struct t_device device;

static void ignore(int signal)
{
}

static int connect_id(struct rdma_cm_id *id)
{
	return rdma_connect(id, NULL);
}

static void interrupt_connect(struct t_pair *pair)
{
	struct sigaction action = { .sa_handler = ignore };
	struct t_call call;

	T_OK(sigaction(SIGUSR1, &action, NULL));
	t_advance(pair, T_ROUTE_RESOLVED);
	T_OK(rdma_migrate_id(pair->client, NULL));
	t_block(&call, connect_id, pair->client);
	T_OK(pthread_kill(call.thread, SIGUSR1));
	T_ERRNO(t_finish(&call, 20), -1, EINTR);
	pair->step = T_CONNECTING;
	t_advance(pair, T_ACCEPTED);
}

static void repeated(void)
{
	struct t_pair pair = { .from = &device };

	interrupt_connect(&pair);
	T_OK(rdma_connect(pair.client, NULL));
	T_EQUAL(pair.client->event->event, RDMA_CM_EVENT_ESTABLISHED);
	t_cm_expect(pair.passive, RDMA_CM_EVENT_ESTABLISHED);
	t_exchange(pair.client, pair.server);
	t_close_pair(&pair);
}

static void followed(void)
{
	struct t_pair pair = { .from = &device };
	struct t_call call;

	interrupt_connect(&pair);
	t_await_input(pair.client->channel->fd);
	t_block(&call, rdma_disconnect, pair.client);
	t_cm_expect(pair.passive, RDMA_CM_EVENT_ESTABLISHED);
	t_cm_expect(pair.passive, RDMA_CM_EVENT_DISCONNECTED);
	T_OK(rdma_disconnect(pair.server));
	T_OK(t_finish(&call, 20));
	T_EQUAL(pair.client->event->event, RDMA_CM_EVENT_DISCONNECTED);
	t_close_pair(&pair);
}

/* The event of an asynchronous call moves with the id. */
static void unrelated(void)
{
	struct t_pair pair = { .from = &device };

	t_advance(&pair, T_LISTENING);
	T_OK(rdma_resolve_addr(pair.client, NULL, (void *)&pair.address,
			       T_PATIENCE_MS));
	t_cm_expect(pair.active, RDMA_CM_EVENT_ADDR_RESOLVED);
	T_OK(rdma_resolve_route(pair.client, T_PATIENCE_MS));
	t_await_input(pair.active->fd);
	T_OK(rdma_migrate_id(pair.client, NULL));
	T_OK(rdma_destroy_id(pair.listener));
	pair.listener = NULL;
	T_ERRNO(rdma_connect(pair.client, &(struct rdma_conn_param){}), -1,
		ECONNREFUSED);
	t_close_pair(&pair);
}

static void no_event(void)
{
	struct t_pair closed = { .from = &device }, waiting = closed;
	struct rdma_cm_id *request;

	t_advance(&waiting, T_REQUESTED);
	T_OK(rdma_migrate_id(waiting.server, NULL));
	T_ERRNO(rdma_get_request(waiting.server, &request), -1, EINVAL);
	T_OK(rdma_disconnect(waiting.server));
	t_close_pair(&waiting);

	t_advance(&closed, T_DISCONNECTED);
	T_OK(rdma_migrate_id(closed.client, NULL));
	T_OK(rdma_disconnect(closed.client));
	t_close_pair(&closed);
}

/* A request for a listener on no device is all that its channel holds. */
static void wildcard(void)
{
	struct t_device any = device;
	struct t_pair pair = { .from = &device, .to = &any };
	struct rdma_cm_event *event;
	struct t_pair later = pair;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	any.ip = "0.0.0.0";
	t_advance(&pair, T_LISTENING);
	pair.address.sin_addr = t_address(&device, 0).sin_addr;
	t_advance(&pair, T_CONNECTING);
	t_unplug(&device);
	t_await_input(pair.passive->fd);
	T_ERRNO(rdma_get_cm_event(pair.passive, &event), -1, ECONNABORTED);

	t_replug(&device);
	t_advance(&later, T_LISTENING);
	later.address = pair.address;
	t_advance(&later, T_ROUTE_RESOLVED);
	T_OK(rdma_connect(later.client, NULL));
	event = t_cm_event(pair.passive, RDMA_CM_EVENT_CONNECT_REQUEST);
	pair.server = event->id;
	T_OK(rdma_ack_cm_event(event));
	t_close_pair(&later);
	t_close_pair(&pair);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(repeated),
		T_PART(followed),
		T_PART(unrelated),
		T_PART(no_event),
		T_PART(wildcard),
		{},
	};

	device = t_plug("rxe", 0);
	return t_run_parts(parts, &device);
}
