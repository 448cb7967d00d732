// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A worker imports the master's PD and MR, and serves clients over its own QPs.
 */
#include <endian.h>
#include <poll.h>

#include "prefork.h"

struct client {
	struct rdma_cm_id *id;
	struct ibv_qp *qp;
	struct request *request;
};

struct worker {
	const struct options *options;
	struct store *store;
	struct rdma_event_channel *events;
	struct rdma_cm_id *listener;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_comp_channel *completions;
	struct ibv_cq *cq;
	struct client clients[CLIENTS_PER_WORKER];
	bool removed;
};

static void set_up(struct worker *worker, const struct export *export,
		   unsigned int index)
{
	struct rdma_addrinfo *address = resolve(worker->options, index,
						RAI_PASSIVE);
	struct ibv_context *context;
	int i, reuse = 1;

	worker->events = rdma_create_event_channel();
	CHECK(worker->events);
	CHECK(!rdma_create_id(worker->events, &worker->listener, NULL,
			      RDMA_PS_TCP));
	CHECK(!rdma_set_option(worker->listener, RDMA_OPTION_ID,
			       RDMA_OPTION_ID_REUSEADDR, &reuse, sizeof(reuse)));
	CHECK(!rdma_bind_addr(worker->listener, address->ai_src_addr));
	rdma_freeaddrinfo(address);
	if (!worker->listener->verbs)
		fail("the address must be one of the device's own", 0);

	worker->pd = ibv_import_pd(worker->listener->verbs, export->cmd_fd,
				   export->pd_handle);
	CHECK(worker->pd);
	worker->mr = ibv_import_mr(worker->pd, export->mr_handle);
	CHECK(worker->mr);

	/* Not listener->verbs: that is on another kernel context */
	context = worker->pd->context;
	worker->completions = ibv_create_comp_channel(context);
	CHECK(worker->completions);
	worker->cq = ibv_create_cq(context, 4 * CLIENTS_PER_WORKER, NULL,
				   worker->completions, 0);
	CHECK(worker->cq);
	CHECK_VERB(ibv_req_notify_cq(worker->cq, 0));

	for (i = 0; i < CLIENTS_PER_WORKER; i++)
		worker->clients[i].request = &worker->store->inbox[index][i];
	CHECK(!rdma_listen(worker->listener, CLIENTS_PER_WORKER));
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
	ibv_unimport_mr(worker->mr);
	CHECK_VERB(ibv_dealloc_pd(worker->pd));
	CHECK(!rdma_destroy_id(worker->listener));
	rdma_destroy_event_channel(worker->events);
}

static int await_request(struct worker *worker, struct client *client)
{
	struct ibv_sge sge = { (uintptr_t)client->request,
			       sizeof(*client->request), worker->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	return ibv_post_recv(client->qp, &wr, &bad);
}

static void answer(struct worker *worker, struct client *client)
{
	uint64_t offset = be64toh(client->request->offset);
	uint64_t length = be64toh(client->request->length);
	struct ibv_sge sge = { (uintptr_t)worker->store->data + offset, length,
			       worker->mr->lkey };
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

	/* These fail once the device has gone. The CM will say so too. */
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
	struct rdma_conn_param param = { .rnr_retry_count = 7 };
	struct ibv_qp_init_attr attr = {
		.send_cq = worker->cq,
		.recv_cq = worker->cq,
		.cap = { .max_send_wr = 2, .max_recv_wr = 2,
			 .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};

	client->id->context = client;
	client->qp = ibv_create_qp(worker->pd, &attr);
	if (!client->qp)
		return false;
	param.qp_num = client->qp->qp_num;

	/* This asks rdma_init_qp_attr() for each step, on any transport */
	return !rdma_move_qp(client->id, client->qp, IBV_QPS_RTS, NULL, 0) &&
	       !await_request(worker, client) && !rdma_accept(client->id, &param);
}

static void take_request(struct worker *worker, struct rdma_cm_id *id)
{
	struct client *client = worker->clients, refused = {};

	while (client < worker->clients + CLIENTS_PER_WORKER && client->id)
		client++;
	if (client == worker->clients + CLIENTS_PER_WORKER)
		client = &refused;
	client->id = id;
	if (client == &refused || !accept_client(worker, client)) {
		rdma_reject(id, NULL, 0);
		drop_client(client);
	}
}

static void take_event(struct worker *worker)
{
	struct rdma_cm_event *event;
	enum rdma_cm_event_type type;
	struct rdma_cm_id *id;

	CHECK(!rdma_get_cm_event(worker->events, &event));
	type = event->event;
	id = event->id;
	rdma_ack_cm_event(event);

	if (type == RDMA_CM_EVENT_DEVICE_REMOVAL)
		worker->removed = true;
	else if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
		take_request(worker, id);
	else if (type != RDMA_CM_EVENT_ESTABLISHED && id != worker->listener)
		drop_client(id->context);
}

/* Until the device goes, or the master says stop. */
static void serve(struct worker *worker, int lifeline)
{
	struct pollfd fds[] = {
		{ .fd = worker->events->fd, .events = POLLIN },
		{ .fd = worker->completions->fd, .events = POLLIN },
		{ .fd = lifeline, .events = POLLIN },
	};

	while (!worker->removed) {
		CHECK(poll(fds, 3, -1) > 0);
		if (fds[0].revents)
			take_event(worker);
		else if (fds[1].revents & POLLIN)
			take_completions(worker);
		else if (fds[1].revents)
			fds[1].fd = -1;
		else
			break;
	}
}

int run_worker(const struct options *options, const struct export *export,
	       unsigned int index, int ready_fd, int lifeline)
{
	struct worker worker = { .options = options, .store = export->store };
	int fds = open_fds() - 1;

	set_up(&worker, export, index);
	printf("worker %u: imported the PD and %zu MiB, has %ld KiB pinned, is on port %u\n",
	       index, worker.mr->length >> 20, pinned_kib(),
	       options->port + index);
	if (pinned_kib() >= options->size >> 10)
		fail("the worker has pinned the data again", 0);
	close(ready_fd);

	serve(&worker, lifeline);
	tear_down(&worker);
	if (!worker.removed)
		return EXIT_SUCCESS;

	/* librdmacm closes a removed device along with its last object */
	printf("worker %u: the device was removed; freed all, %d fds left over\n",
	       index, open_fds() - fds);
	return open_fds() == fds ? EXIT_REMOVED : EXIT_FAILURE;
}
