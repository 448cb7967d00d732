// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: threads create, use, wait and destroy while devices come and go
 * Timeout: 300
 * Cases: disassociating waiting no-variable
 *
 * "no-variable" has devices that disassociate, and no
 * RDMAV_ALLOW_DISASSOC_DESTROY, so that the last contexts stay open.
 * T_REMOVALS sets the number of removals, and T_SEED the random choices.
 */
#include <malloc.h>
#include <poll.h>

#include "cm.h"

#define MESSAGE 256

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);
#define heap_size() __sanitizer_get_current_allocated_bytes()
#define HEAP_SLACK 512
#else
/* This counts the blocks that malloc keeps for reuse too. */
#define heap_size() mallinfo2().uordblks
#define HEAP_SLACK 32768
#endif

static struct t_device devices[2];
static atomic_int verified[2];
static atomic_bool stop;
static bool variable;

struct worker {
	void (*work)(struct worker *worker);
	int slot;
	unsigned int seed;
	pthread_t thread;
};

struct session {
	struct worker *worker;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener, *client, *server;
	struct ibv_mr *mr;
	int established;
	char buffer[2 * MESSAGE];
};

static int pick(struct worker *worker, int choices)
{
	return rand_r(&worker->seed) % choices;
}

/* Any call may fail here, but never without a cause. */
#define WORKS(call)                                                            \
	({                                                                     \
		errno = 0;                                                     \
		int result = (call);                                           \
		if (result && (result != -1 || errno <= 0 || errno == EPERM))  \
			T_FAIL("%s gave %d, errno %d", #call, result, errno);  \
		!result;                                                       \
	})

static struct rdma_cm_id *try_bind(struct worker *worker,
				   struct rdma_event_channel *channel,
				   enum rdma_port_space space)
{
	struct sockaddr_in address = t_address(&devices[worker->slot], 0);
	struct rdma_cm_id *id;

	T_OK(rdma_create_id(channel, &id, NULL, space));
	if (WORKS(rdma_bind_addr(id, (void *)&address)) && id->verbs)
		return id;
	T_OK(rdma_destroy_id(id));
	usleep(50000);
	return NULL;
}

static bool create_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = t_qp_attr(id->qp_type);

	return WORKS(rdma_create_qp(id, NULL, &attr));
}

/* Returns false when the session cannot go on. */
static bool handle_event(struct session *session)
{
	struct rdma_cm_event *event;
	enum rdma_cm_event_type type;
	struct rdma_cm_id *id;

	if (rdma_get_cm_event(session->channel, &event)) {
		T_CHECK(variable && errno == ECONNABORTED);
		return false;
	}
	T_CHECK(event->status != -1);
	type = event->event;
	id = event->id;
	T_OK(rdma_ack_cm_event(event));

	switch (type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return WORKS(rdma_resolve_route(id, T_PATIENCE_MS));
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return create_qp(id) && WORKS(rdma_connect(id, NULL));
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		/* An earlier session may have had this port. */
		if (session->server)
			return !rdma_destroy_id(id);
		T_CHECK(id->verbs == session->listener->verbs);
		session->server = id;
		return create_qp(id) && WORKS(rdma_accept(id, NULL));
	case RDMA_CM_EVENT_ESTABLISHED:
		session->established++;
		return true;
	default:
		return false;
	}
}

static void transfer(struct session *session)
{
	char *sent = session->buffer, *received = sent + MESSAGE;
	struct rdma_cm_id *server = session->server;
	struct pollfd fds[] = {
		{ .fd = session->channel->fd, .events = POLLIN },
		{ .fd = server->recv_cq_channel->fd, .events = POLLIN },
	};
	struct ibv_wc wc;
	int i, ret;

	for (i = 0; i < MESSAGE; i++)
		sent[i] = pick(session->worker, 255) + 1;
	session->mr = rdma_reg_msgs(server, sent, 2 * MESSAGE);
	if (!session->mr ||
	    !WORKS(rdma_post_recv(server, NULL, received, MESSAGE,
				  session->mr)) ||
	    !WORKS(rdma_post_send(session->client, NULL, sent, MESSAGE,
				  session->mr, 0)))
		return;

	t_set_nonblocking(fds[1].fd);
	while ((ret = rdma_get_recv_comp(server, &wc)) < 0 && errno == EAGAIN &&
	       !fds[0].revents)
		T_CHECK(poll(fds, T_COUNT(fds), -1) > 0);
	if (ret == 1 && !wc.status) {
		T_OK(memcmp(sent, received, MESSAGE));
		verified[session->worker->slot]++;
	}
}

static void close_session(struct session *session)
{
	struct rdma_cm_id *ids[] = { session->server, session->listener, NULL,
				     session->client };
	size_t i, first = pick(session->worker, T_COUNT(ids));
	struct rdma_cm_id *id;

	/* siw holds a connecting QP until the peer answers or goes. */
	if (!session->established &&
	    !strcmp(devices[session->worker->slot].driver, "siw"))
		first = 0;
	for (i = 0; i < T_COUNT(ids); i++) {
		id = ids[(first + i) % T_COUNT(ids)];
		if (id) {
			rdma_destroy_ep(id);
		} else if (session->mr) {
			T_OK(rdma_dereg_mr(session->mr));
			session->mr = NULL;
		}
	}
	rdma_destroy_event_channel(session->channel);
}

static void connect_and_send(struct worker *worker)
{
	struct session session = { worker, T_CHECK(rdma_create_event_channel()) };
	int events = pick(worker, 3) ? 5 : pick(worker, 5);

	session.listener = try_bind(worker, session.channel, RDMA_PS_TCP);
	if (session.listener)
		session.client = try_bind(worker, session.channel, RDMA_PS_TCP);
	if (session.client && session.client->verbs == session.listener->verbs &&
	    WORKS(rdma_listen(session.listener, 1)) &&
	    WORKS(rdma_resolve_addr(session.client, NULL,
				    rdma_get_local_addr(session.listener),
				    T_PATIENCE_MS)))
		while (events-- && handle_event(&session))
			;
	if (session.established == 2) {
		transfer(&session);
		if (pick(worker, 2))
			WORKS(rdma_disconnect(session.client));
	}
	close_session(&session);
	usleep(pick(worker, 100000));
}

/* Nobody connects, so only the removal ends the wait. */
static void await_request(struct worker *worker)
{
	struct rdma_cm_id *request, *id = try_bind(worker, NULL, RDMA_PS_UDP);

	if (!id)
		return;
	if (WORKS(rdma_listen(id, 1)))
		T_ERRNO(rdma_get_request(id, &request), -1, ENODEV);
	rdma_destroy_ep(id);
}

static void await_connection(struct worker *worker)
{
	struct rdma_cm_id *request, *id = try_bind(worker, NULL, RDMA_PS_TCP);

	if (!id)
		return;
	if (WORKS(rdma_listen(id, 1))) {
		while (!rdma_get_request(id, &request))
			rdma_destroy_ep(request);
		T_CHECK(errno == ENODEV || (variable && errno == ECONNABORTED));
	}
	rdma_destroy_ep(id);
}

/* Nobody sends, and nobody reads the id's events. */
static void await_completion(struct worker *worker)
{
	struct rdma_cm_id *id = try_bind(worker, NULL, RDMA_PS_TCP);
	struct ibv_sge none = {};
	struct ibv_wc wc;

	if (!id)
		return;
	if (create_qp(id) && WORKS(rdma_post_recvv(id, NULL, &none, 1))) {
		if (rdma_get_recv_comp(id, &wc) == 1)
			T_EQUAL(wc.status, IBV_WC_WR_FLUSH_ERR);
		else
			T_EQUAL(errno, EIO);
	}
	rdma_destroy_ep(id);
}

/* The objects outlive the list, and often the device. */
static void hold_objects(struct worker *worker)
{
	static char buffer[64];
	struct ibv_context **list;
	struct ibv_mr *mr = NULL;
	struct ibv_pd *pd = NULL;
	int count;

	list = rdma_get_devices(&count);
	if (count)
		pd = ibv_alloc_pd(list[pick(worker, count)]);
	if (list)
		rdma_free_devices(list);
	if (pd)
		mr = ibv_reg_mr(pd, buffer, sizeof(buffer), 0);
	usleep(pick(worker, 300000));
	if (mr)
		T_OK(ibv_dereg_mr(mr));
	if (pd)
		T_OK(ibv_dealloc_pd(pd));
}

static void *work(void *arg)
{
	struct worker *worker = arg;

	while (!stop)
		worker->work(worker);
	return NULL;
}

static void await_data(int slot)
{
	int before = verified[slot];

	while (verified[slot] == before)
		usleep(5000);
}

/* Starts with both devices plugged in, and ends with none. */
static void churn(int removals)
{
	struct worker workers[] = {
		{ connect_and_send, 0 }, { connect_and_send, 1 },
		{ await_request, 0 },	 { await_connection, 1 },
		{ hold_objects },
		{ await_completion },
	};
	size_t i;
	int slot;

	stop = false;
	for (i = 0; i < T_COUNT(workers); i++) {
		workers[i].seed = random();
		T_OK(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	while (removals-- > 2) {
		slot = random() % 2;
		await_data(slot);
		usleep(random() % 50000);
		t_delete_link(&devices[slot]);
		t_add_link(&devices[slot]);
		if (removals % 100 == 0)
			printf("%d removals to go\n", removals);
	}
	for (slot = 0; slot < 2; slot++) {
		await_data(slot);
		/* librdmacm keeps its last list, which must always be as long. */
		if (slot)
			rdma_free_devices(T_CHECK(rdma_get_devices(NULL)));
		t_delete_link(&devices[slot]);
	}
	stop = true;
	for (i = 0; i < T_COUNT(workers); i++)
		T_OK(pthread_join(workers[i].thread, NULL));
	T_ERRNO(rdma_get_devices(NULL), NULL, ENODEV);
}

int main(int argc, char *argv[])
{
	int removals = atoi(getenv("T_REMOVALS") ?: "10");
	bool waiting = !strcmp(argv[1], "waiting");
	struct t_usage before = t_usage();
	long heap;

	t_seed();
	variable = strcmp(argv[1], "no-variable");
	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", variable ? "1" : "0", 1));
	devices[0] = t_plug(waiting ? "rxe-wait" : "rxe", 0);
	devices[1] = t_plug(waiting ? "siw-wait" : "siw", 1);
	/* The first round loads the providers and fills the caches. */
	rdma_free_devices(T_CHECK(rdma_get_devices(NULL)));
	churn(2);
	heap = heap_size();

	t_add_link(&devices[0]);
	t_add_link(&devices[1]);
	churn(removals);
	heap = heap_size() - heap;
	printf("%d removals, %d messages verified, heap grew by %ld bytes\n",
	       removals, verified[0] + verified[1], heap);
	if (!variable)
		return 0;
	T_CHECK(heap <= HEAP_SLACK);
	t_check_usage(before);
	return 0;
}
