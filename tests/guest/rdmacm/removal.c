// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: either side's device goes at every step of a connection
 * Cases: rxe siw rxe-wait siw-wait
 */
#include <arpa/inet.h>

#include "cm.h"

enum who { CLIENT, LISTENER, SERVER };

enum when {
	AFTERWARDS,
	BLOCKED,
	/* iWARP needs no answer from the peer's program. */
	BLOCKED_ON_IB,
};

static int resolve_silent_peer(struct rdma_cm_id *id)
{
	struct sockaddr_in nobody = {
		.sin_family = AF_INET,
		.sin_addr.s_addr = inet_addr("203.0.113.9"),
	};

	return rdma_resolve_addr(id, NULL, (void *)&nobody, 100000);
}

static int resolve_route(struct rdma_cm_id *id)
{
	return rdma_resolve_route(id, T_PATIENCE_MS);
}

static int connect_id(struct rdma_cm_id *id)
{
	return rdma_connect(id, NULL);
}

static int listen_id(struct rdma_cm_id *id)
{
	return rdma_listen(id, 1);
}

static int get_request(struct rdma_cm_id *id)
{
	struct rdma_cm_id *request;

	return rdma_get_request(id, &request);
}

static int accept_id(struct rdma_cm_id *id)
{
	return rdma_accept(id, NULL);
}

/* Returns 1 for a receive that was flushed. */
static int receive(struct rdma_cm_id *id)
{
	struct ibv_sge none = {};
	struct ibv_wc wc;
	int ret;

	T_OK(rdma_post_recvv(id, NULL, &none, 1));
	ret = rdma_get_recv_comp(id, &wc);
	T_CHECK(ret < 0 || wc.status == IBV_WC_WR_FLUSH_ERR);
	return ret;
}

static int read_until_removal(struct rdma_cm_id *id)
{
	struct rdma_cm_event *event;
	bool removed;

	do {
		T_OK(rdma_get_cm_event(id->channel, &event));
		T_CHECK(event->status != -1);
		removed = event->event == RDMA_CM_EVENT_DEVICE_REMOVAL;
		T_OK(rdma_ack_cm_event(event));
	} while (!removed);
	return 0;
}

/* Calls that the kernel gives up on soonest come last. */
static const struct scene {
	enum who who;
	enum t_step step;
	int (*call)(struct rdma_cm_id *id);
	enum when when;
} scenes[] = {
	{ CLIENT, T_BOUND, read_until_removal, BLOCKED },
	{ CLIENT, T_ADDR_RESOLVED, read_until_removal, BLOCKED },
	{ CLIENT, T_ROUTE_RESOLVED, read_until_removal, BLOCKED },
	{ CLIENT, T_CONNECTING, read_until_removal, BLOCKED },
	{ CLIENT, T_REQUESTED, read_until_removal, BLOCKED },
	{ CLIENT, T_ACCEPTED, read_until_removal, AFTERWARDS },
	{ CLIENT, T_ESTABLISHED, read_until_removal, BLOCKED },
	{ CLIENT, T_DISCONNECTED, read_until_removal, BLOCKED },
	{ CLIENT, T_BOUND, resolve_silent_peer, BLOCKED },
	{ CLIENT, T_ADDR_RESOLVED, resolve_route, AFTERWARDS },
	{ CLIENT, T_ROUTE_RESOLVED, connect_id, AFTERWARDS },
	{ CLIENT, T_ESTABLISHED, receive, BLOCKED },
	{ CLIENT, T_ESTABLISHED, rdma_disconnect, BLOCKED_ON_IB },
	{ CLIENT, T_DISCONNECTED, rdma_disconnect, AFTERWARDS },
	{ CLIENT, T_ROUTE_RESOLVED, connect_id, BLOCKED },

	{ LISTENER, T_BOUND, read_until_removal, BLOCKED },
	{ LISTENER, T_LISTENING, read_until_removal, BLOCKED },
	{ LISTENER, T_CONNECTING, read_until_removal, AFTERWARDS },
	{ SERVER, T_REQUESTED, read_until_removal, BLOCKED },
	{ SERVER, T_ACCEPTED, read_until_removal, BLOCKED },
	{ SERVER, T_ESTABLISHED, read_until_removal, BLOCKED },
	{ SERVER, T_DISCONNECTED, read_until_removal, BLOCKED },
	{ LISTENER, T_BOUND, listen_id, AFTERWARDS },
	{ LISTENER, T_LISTENING, get_request, BLOCKED },
	{ SERVER, T_REQUESTED, accept_id, AFTERWARDS },
	{ SERVER, T_ESTABLISHED, receive, BLOCKED },
	{ SERVER, T_ESTABLISHED, rdma_disconnect, BLOCKED_ON_IB },
	{ SERVER, T_DISCONNECTED, rdma_disconnect, AFTERWARDS },
	{ SERVER, T_REQUESTED, accept_id, BLOCKED_ON_IB },
};

static struct actor {
	const struct scene *scene;
	struct t_pair pair;
	struct rdma_cm_id *id;
	struct t_call call;
	bool blocked;
} actors[T_COUNT(scenes)];

static void prepare(struct actor *actor, const struct scene *scene,
		    struct t_device *devices)
{
	struct t_pair *pair = &actor->pair;

	*actor = (struct actor){
		.scene = scene,
		.pair = { .from = &devices[0], .to = &devices[1] },
		.blocked = scene->when == BLOCKED ||
			   (scene->when == BLOCKED_ON_IB &&
			    !strcmp(devices->driver, "rxe")),
	};
	t_advance(pair, scene->step);
	actor->id = scene->who == CLIENT ? pair->client :
		    scene->who == SERVER ? pair->server : pair->listener;
	if (scene->call != read_until_removal)
		T_OK(rdma_migrate_id(actor->id, NULL));
}

static void judge(struct actor *actor)
{
	int (*call)(struct rdma_cm_id *id) = actor->scene->call;
	int ret;

	printf("scene %td\n", actor->scene - scenes);
	ret = actor->blocked ? t_finish(&actor->call, 1) : call(actor->id);
	if (call == read_until_removal || (call == receive && ret == 1))
		return;
	T_EQUAL(ret, -1);
	if (actor->blocked)
		T_EQUAL(errno, call == receive ? EIO : ENODEV);
	T_CHECK(t_means_removal(errno));

	/* A reject that reached the kernel could hold the removal up for 70 s. */
	if (call == accept_id && actor->blocked)
		T_ERRNO(rdma_reject(actor->id, NULL, 0), -1, ENODEV);

	if (call != receive) {
		T_EQUAL(call(actor->id), -1);
		T_CHECK(t_means_removal(errno));
	}
}

static void remove_side(struct t_device *devices, int side,
			struct t_usage one_context)
{
	struct t_pair fresh = { .from = &devices[0], .to = &devices[1] };
	struct actor *actor, *end = actors;
	size_t i;

	for (i = 0; i < T_COUNT(scenes); i++)
		if ((scenes[i].who != CLIENT) == side)
			prepare(end++, &scenes[i], devices);
	for (actor = actors; actor < end; actor++)
		if (actor->blocked)
			t_block(&actor->call, actor->scene->call, actor->id);

	t_remove(&devices[side]);
	for (actor = actors; actor < end; actor++)
		judge(actor);
	for (actor = actors; actor < end; actor++)
		t_close_pair(&actor->pair);
	t_check_usage(one_context);

	t_replug(&devices[side]);
	t_advance(&fresh, T_ESTABLISHED);
	t_exchange(fresh.client, fresh.server);
	t_close_pair(&fresh);
}

int main(int argc, char *argv[])
{
	struct t_device devices[] = { t_plug_linked(argv[1], 0),
				      t_plug_linked(argv[1], 1) };
	struct t_usage one_context;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	T_OK(rdma_destroy_id(t_bound_id(NULL, &devices[1], RDMA_PS_TCP)));
	one_context = t_usage();
	remove_side(devices, 0, one_context);
	remove_side(devices, 1, one_context);
	return 0;
}
