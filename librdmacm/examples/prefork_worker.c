// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A worker imports the PD and the MR, takes connection requests from the
 * acceptor's queue, and serves their clients over its own QPs.
 */
#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

#include "prefork.h"

struct client {
	struct rdma_cm_id *id;
	struct ibv_qp *qp;
	struct request *request;
};

struct worker {
	const struct options *options;
	unsigned int index;
	struct shared shared;
	/* -1 while there is no acceptor */
	int queue;
	bool announced;
	struct rdma_event_channel *events;
	struct ibv_comp_channel *completions;
	struct ibv_cq *cq;
	struct client clients[CLIENTS_PER_WORKER];
};

static void set_up(struct worker *worker)
{
	struct ibv_context *context;
	int i;

	import_shared(worker->options, &worker->shared);
	worker->events = rdma_create_event_channel();
	CHECK(worker->events);
	CHECK(!fcntl(worker->events->fd, F_SETFL, O_NONBLOCK));

	/* Not an id's verbs: those are on another kernel context */
	context = worker->shared.pd->context;
	worker->completions = ibv_create_comp_channel(context);
	CHECK(worker->completions);
	CHECK(!fcntl(worker->completions->fd, F_SETFL, O_NONBLOCK));
	worker->cq = ibv_create_cq(context, 4 * CLIENTS_PER_WORKER, NULL,
				   worker->completions, 0);
	CHECK(worker->cq);
	CHECK_VERB(ibv_req_notify_cq(worker->cq, 0));

	for (i = 0; i < CLIENTS_PER_WORKER; i++)
		worker->clients[i].request =
			&worker->shared.store->inbox[worker->index][i];
}

static void drop_client(struct client *client)
{
	if (client->qp)
		CHECK_VERB(ibv_destroy_qp(client->qp));
	if (client->id)
		CHECK(!rdma_destroy_id(client->id));
	client->qp = NULL;
	client->id = NULL;
}

static void tear_down(struct worker *worker)
{
	int i;

	for (i = 0; i < CLIENTS_PER_WORKER; i++)
		drop_client(&worker->clients[i]);
	CHECK_VERB(ibv_destroy_cq(worker->cq));
	CHECK_VERB(ibv_destroy_comp_channel(worker->completions));
	release_shared(&worker->shared);
	rdma_destroy_event_channel(worker->events);
}

static int await_request(struct worker *worker, struct client *client)
{
	struct ibv_sge sge = { (uintptr_t)client->request,
			       sizeof(*client->request), worker->shared.mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	return ibv_post_recv(client->qp, &wr, &bad);
}

static void answer(struct worker *worker, struct client *client)
{
	uint64_t offset = be64toh(client->request->offset);
	uint64_t length = be64toh(client->request->length);
	struct ibv_sge sge = { (uintptr_t)worker->shared.store->data + offset,
			       length, worker->shared.mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
	};

	if (length > MAX_REPLY || offset > worker->options->size ||
	    length > worker->options->size - offset ||
	    await_request(worker, client) || ibv_post_send(client->qp, &wr, &bad))
		rdma_disconnect(client->id);
}

static void take_completions(struct worker *worker)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *unused;
	int i;

	/* These fail once the device has gone. The master will say stop. */
	if (ibv_get_cq_event(worker->completions, &cq, &unused))
		return;
	ibv_ack_cq_events(cq, 1);
	if (ibv_req_notify_cq(cq, 0))
		return;

	while (ibv_poll_cq(cq, 1, &wc) > 0) {
		if (wc.status || wc.opcode != IBV_WC_RECV)
			continue;
		for (i = 0; i < CLIENTS_PER_WORKER; i++)
			if (worker->clients[i].qp &&
			    worker->clients[i].qp->qp_num == wc.qp_num)
				answer(worker, &worker->clients[i]);
	}
}

static bool accept_client(struct worker *worker, struct client *client)
{
	/* Tells the client who serves it */
	__be32 pid = htobe32(getpid());
	struct rdma_conn_param param = {
		.private_data = &pid,
		.private_data_len = sizeof(pid),
		.rnr_retry_count = 7,
	};
	struct ibv_qp_init_attr attr = {
		.send_cq = worker->cq,
		.recv_cq = worker->cq,
		.cap = { .max_send_wr = 2, .max_recv_wr = 2,
			 .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};

	client->id->context = client;
	client->qp = ibv_create_qp(worker->shared.pd, &attr);
	if (!client->qp)
		return false;
	param.qp_num = client->qp->qp_num;

	/* This asks rdma_init_qp_attr() for each step, on any transport */
	return !rdma_move_qp(client->id, client->qp, IBV_QPS_RTS, NULL, 0) &&
	       !await_request(worker, client) && !rdma_accept(client->id, &param);
}

static struct client *free_client(struct worker *worker)
{
	int i;

	for (i = 0; i < CLIENTS_PER_WORKER; i++)
		if (!worker->clients[i].id)
			return &worker->clients[i];
	return NULL;
}

static void take_request(struct worker *worker, struct client *client)
{
	/* The client's private data, for which this server has no use */
	char hello[RDMA_MAX_ID_DATA];
	size_t length = sizeof(hello);

	/* Another worker may have been first, or the device may be going. */
	if (rdma_receive_id(worker->queue, worker->events, &client->id, hello,
			    &length)) {
		CHECK(errno != EMFILE);
		return;
	}
	if (ibv_get_device_index(client->id->verbs->device) !=
	    worker->shared.store->device_index) {
		fprintf(stderr, "rdma_prefork: rejecting a client of %s, not our device\n",
			client->id->verbs->device->name);
		drop_client(client);
	} else if (!accept_client(worker, client)) {
		drop_client(client);
	}
}

static void take_event(struct worker *worker)
{
	struct rdma_cm_event *event;
	struct client *client;
	bool ended;

	if (rdma_get_cm_event(worker->events, &event))
		return;
	client = event->id->context;
	ended = event->event != RDMA_CM_EVENT_ESTABLISHED;
	rdma_ack_cm_event(event);
	if (ended)
		drop_client(client);
}

static void find_queue(struct worker *worker)
{
	const char *acceptor = worker->options->acceptor;
	char port[16];

	worker->queue = get_queue(worker->options);
	if (worker->queue < 0)
		return;
	CHECK(!fcntl(worker->queue, F_SETFL, O_NONBLOCK));
	snprintf(port, sizeof(port), "%u", worker->options->port);
	if (!worker->announced)
		printf("worker %u: pid %d imported the PD and %zu MiB, and is on %s %s\n",
		       worker->index, getpid(), worker->shared.mr->length >> 20,
		       acceptor ? "the port of" : "port", acceptor ?: port);
	worker->announced = true;
}

/* Until the master shuts its end of the link down, or dies. */
static void serve(struct worker *worker)
{
	enum { LINK, QUEUE, EVENTS, COMPLETIONS, COUNT };
	struct pollfd fds[COUNT] = {
		[LINK] = { .fd = FD_LINK, .events = POLLIN },
		[EVENTS] = { .fd = worker->events->fd, .events = POLLIN },
		[COMPLETIONS] = { .fd = worker->completions->fd, .events = POLLIN },
	};
	struct client *room;

	for (;;) {
		/* Our clients stay connected while the acceptor is replaced. */
		if (worker->queue < 0)
			find_queue(worker);
		/* A worker that is full leaves requests to the others. */
		room = free_client(worker);
		fds[QUEUE].fd = worker->queue;
		fds[QUEUE].events = room ? POLLIN : 0;
		CHECK(poll(fds, COUNT, worker->queue < 0 ? RETRY_MS : -1) >= 0);
		if (fds[LINK].revents)
			return;
		if (fds[QUEUE].revents & POLLHUP) {
			close(worker->queue);
			worker->queue = -1;
		} else if (fds[QUEUE].revents) {
			take_request(worker, room);
		}
		if (fds[EVENTS].revents)
			take_event(worker);
		if (fds[COMPLETIONS].revents & POLLIN)
			take_completions(worker);
		else if (fds[COMPLETIONS].revents)
			fds[COMPLETIONS].fd = -1;
	}
}

void run_worker(const struct options *options, unsigned int index)
{
	struct worker worker = { .options = options, .index = index, .queue = -1 };

	CHECK(index < MAX_WORKERS);
	prctl(PR_SET_NAME, "rdma_prefork");
	set_up(&worker);
	serve(&worker);
	tear_down(&worker);
}
