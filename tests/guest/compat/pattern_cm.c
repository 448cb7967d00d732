// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: librdmacm still works in the ways that SPDK, UCX, libfabric, QEMU
 *   and Valkey use it
 */
#include "cm.h"

static struct t_device device;

static struct ibv_context *find_context(struct ibv_context **list)
{
	while (*list && strcmp((*list)->device->name, device.name))
		list++;
	return *list;
}

/*
 * SPDK keeps a PD for each context. It finds added and removed devices by
 * comparing the pointers in a new list with those in the last, which it holds
 * until then. A PD that is in use is deallocated after that list is freed.
 */
static void spdk_device_list(void)
{
	struct t_device other = t_plug("siw", 1);
	struct ibv_context **old, **new, *context;
	struct t_pair pair = { &device };
	struct ibv_pd *pd;

	old = T_CHECK(rdma_get_devices(NULL));
	context = T_CHECK(find_context(old));
	pair.pd = pd = T_CHECK(ibv_alloc_pd(context));
	new = T_CHECK(rdma_get_devices(NULL));
	T_CHECK(find_context(new) == context);
	rdma_free_devices(old);
	t_advance(&pair, T_ESTABLISHED);
	T_CHECK(pair.server->verbs == context);

	t_unplug(&device);
	old = new;
	new = T_CHECK(rdma_get_devices(NULL));
	T_CHECK(!find_context(new));
	rdma_free_devices(old);
	rdma_destroy_qp(pair.client);
	rdma_destroy_qp(pair.server);
	T_OK(ibv_dealloc_pd(pd));
	t_close_pair(&pair);

	t_replug(&device);
	old = new;
	new = T_CHECK(rdma_get_devices(NULL));
	rdma_free_devices(old);
	context = T_CHECK(find_context(new));
	pair = (struct t_pair){ &device, .pd = T_CHECK(ibv_alloc_pd(context)) };
	t_advance(&pair, T_ESTABLISHED);
	t_exchange(pair.client, pair.server);
	t_unplug(&other);
}

/* UCX learns the peer's address from the attributes for RTR. */
static void ucx_check_peer(struct rdma_cm_id *id)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	struct sockaddr_in address = t_address(&device, 0);
	int mask;

	T_OK(rdma_init_qp_attr(id, &attr, &mask));
	T_OK(memcmp(&attr.ah_attr.grh.dgid.raw[12], &address.sin_addr, 4));
	T_CHECK(attr.path_mtu && id->pd->context == id->verbs);
}

/*
 * UCX connects no QP: it names a UD QP that only reserves a number. It answers
 * a request before it acknowledges the event, and disconnects at both ends.
 */
static void ucx_connection(void)
{
	struct t_pair pair = { &device, .own_qps = true };
	struct rdma_conn_param param = {};
	struct rdma_cm_event *request;
	struct ibv_cq *cq;

	t_advance(&pair, T_ROUTE_RESOLVED);
	cq = T_CHECK(ibv_create_cq(pair.client->verbs, 1, NULL, NULL, 0));
	param.qp_num = t_create_qp(pair.client->pd, cq, IBV_QPT_UD)->qp_num;
	T_OK(rdma_connect(pair.client, &param));

	request = t_cm_event(pair.passive, RDMA_CM_EVENT_CONNECT_REQUEST);
	pair.server = request->id;
	ucx_check_peer(pair.server);
	T_OK(rdma_migrate_id(pair.server, T_CHECK(rdma_create_event_channel())));
	param.qp_num = t_create_qp(pair.server->pd, cq, IBV_QPT_UD)->qp_num;
	T_OK(rdma_accept(pair.server, &param));
	T_OK(rdma_ack_cm_event(request));

	t_cm_expect(pair.active, RDMA_CM_EVENT_CONNECT_RESPONSE);
	ucx_check_peer(pair.client);
	T_OK(rdma_establish(pair.client));
	t_cm_expect(pair.server->channel, RDMA_CM_EVENT_ESTABLISHED);
	T_OK(rdma_disconnect(pair.client));
	t_cm_expect(pair.server->channel, RDMA_CM_EVENT_DISCONNECTED);
	T_OK(rdma_disconnect(pair.server));
	t_cm_expect(pair.active, RDMA_CM_EVENT_DISCONNECTED);
}

/* It also destroys a rejected id before it acknowledges the request. */
static void ucx_rejection(void)
{
	struct t_pair pair = { &device, .own_qps = true };
	struct rdma_cm_event *event;

	t_advance(&pair, T_CONNECTING);
	event = t_cm_event(pair.passive, RDMA_CM_EVENT_CONNECT_REQUEST);
	T_OK(rdma_reject(event->id, "busy", 5));
	T_OK(rdma_destroy_id(event->id));
	T_OK(rdma_ack_cm_event(event));
	event = t_cm_event(pair.active, RDMA_CM_EVENT_REJECTED);
	T_OK(strcmp(event->param.conn.private_data, "busy"));
}

/*
 * libfabric makes synchronous ids, binds or resolves them, and then moves them
 * to its event queue. It asks for more retries than the field has room for.
 */
static void libfabric_endpoints(void)
{
	struct rdma_event_channel *queue = T_CHECK(rdma_create_event_channel());
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct sockaddr_in address = t_address(&device, 0);
	struct rdma_cm_id *listener, *client, *server;
	struct rdma_conn_param param = {
		.responder_resources = RDMA_MAX_RESP_RES,
		.initiator_depth = RDMA_MAX_INIT_DEPTH,
		.flow_control = 1,
		.retry_count = 15,
		.rnr_retry_count = 7,
	};
	struct rdma_cm_event *event;

	listener = t_bound_id(NULL, &device, RDMA_PS_TCP);
	T_OK(rdma_migrate_id(listener, queue));
	T_OK(rdma_listen(listener, 0));
	address.sin_port = rdma_get_src_port(listener);

	T_OK(rdma_create_id(NULL, &client, NULL, RDMA_PS_TCP));
	T_OK(rdma_resolve_addr(client, NULL, (void *)&address, T_PATIENCE_MS));
	T_OK(rdma_migrate_id(client, queue));
	T_OK(rdma_create_qp(client, NULL, &attr));
	T_OK(rdma_resolve_route(client, T_PATIENCE_MS));
	t_cm_expect(queue, RDMA_CM_EVENT_ROUTE_RESOLVED);
	T_OK(rdma_connect(client, &param));

	event = t_cm_event(queue, RDMA_CM_EVENT_CONNECT_REQUEST);
	server = event->id;
	T_OK(rdma_ack_cm_event(event));
	/* To the channel that it has already. */
	T_OK(rdma_migrate_id(server, queue));
	attr = t_qp_attr(IBV_QPT_RC);
	T_OK(rdma_create_qp(server, NULL, &attr));
	T_OK(rdma_accept(server, &param));
	t_cm_expect(queue, RDMA_CM_EVENT_ESTABLISHED);
	t_cm_expect(queue, RDMA_CM_EVENT_ESTABLISHED);
	t_exchange(client, server);
	rdma_destroy_ep(listener);
	rdma_destroy_ep(client);
	rdma_destroy_ep(server);
}

/* A connection whose server has a PD, a channel and a CQ of its own. */
static struct ibv_cq *connect_with_own_objects(struct t_pair *pair)
{
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct ibv_comp_channel *channel;
	struct rdma_cm_event *request;
	struct ibv_context *context;

	t_advance(pair, T_CONNECTING);
	request = t_cm_event(pair->passive, RDMA_CM_EVENT_CONNECT_REQUEST);
	pair->server = request->id;
	context = pair->server->verbs;
	channel = T_CHECK(ibv_create_comp_channel(context));
	attr.send_cq = T_CHECK(ibv_create_cq(context, 8, NULL, channel, 0));
	attr.recv_cq = attr.send_cq;
	T_OK(rdma_create_qp(pair->server, T_CHECK(ibv_alloc_pd(context)), &attr));
	T_OK(rdma_ack_cm_event(request));
	pair->step = T_REQUESTED;
	t_advance(pair, T_ESTABLISHED);
	return attr.send_cq;
}

/*
 * QEMU disconnects without waiting for the event, and deallocates the PD that
 * the id still points to before it destroys the id.
 */
static void qemu_cleanup(void)
{
	struct t_pair pair = { &device };
	struct ibv_cq *cq = connect_with_own_objects(&pair);
	struct ibv_comp_channel *channel = cq->channel;

	T_OK(rdma_disconnect(pair.server));
	rdma_destroy_qp(pair.server);
	T_OK(ibv_destroy_cq(cq));
	T_OK(ibv_destroy_comp_channel(channel));
	T_OK(ibv_dealloc_pd(pair.server->pd));
	T_OK(rdma_destroy_id(pair.server));
	T_OK(rdma_destroy_id(pair.listener));
	rdma_destroy_event_channel(pair.passive);
}

static void save_in_background(void *unused)
{
}

/*
 * Valkey forks while it is connected, and acknowledges a CQ event for each
 * completion whether or not it read one. It closes in the wrong order, and
 * destroys the id's QP by itself, so the id keeps a stale pointer.
 */
static void valkey_close(void)
{
	struct t_pair pair = { &device };
	struct ibv_cq *cq = connect_with_own_objects(&pair);
	struct ibv_mr *source, *sink;
	static char text[2][8] = { "PING" };

	t_wait(t_spawn(save_in_background, NULL));
	source = T_CHECK(rdma_reg_msgs(pair.client, text[0], 8));
	sink = T_CHECK(rdma_reg_msgs(pair.server, text[1], 8));
	T_OK(rdma_post_recv(pair.server, NULL, text[1], 8, sink));
	T_OK(rdma_post_send(pair.client, NULL, text[0], 8, source, 0));
	t_complete(cq);
	ibv_ack_cq_events(cq, 1);
	T_OK(strcmp(text[1], "PING"));

	T_OK(rdma_disconnect(pair.server));
	T_OK(ibv_dereg_mr(sink));
	T_EQUAL(ibv_destroy_cq(cq), EBUSY);
	T_EQUAL(ibv_destroy_comp_channel(cq->channel), EBUSY);
	T_EQUAL(ibv_dealloc_pd(pair.server->pd), EBUSY);
	T_OK(ibv_destroy_qp(pair.server->qp));
	T_OK(rdma_destroy_id(pair.server));
	t_cm_expect(pair.active, RDMA_CM_EVENT_DISCONNECTED);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(ucx_connection),	     T_PART(ucx_rejection),
		T_PART(libfabric_endpoints), T_PART(qemu_cleanup),
		T_PART(valkey_close),	     T_PART(spdk_device_list),
		{}
	};

	device = t_plug("rxe", 0);
	t_require_guest();
	/* Loads the providers once for all the parts. */
	ibv_free_device_list(T_CHECK(ibv_get_device_list(NULL)));
	return t_run_parts(parts, &device);
}
