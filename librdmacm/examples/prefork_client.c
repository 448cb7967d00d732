// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The client fetches the data over several connections, and verifies it.
 */
#include <endian.h>
#include <poll.h>

#include "prefork.h"

struct buffers {
	struct request request;
	uint64_t reply[MAX_REPLY / sizeof(uint64_t)];
};

struct connection {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
};

/* A worker that dies completes nothing; only the CM tells of it. */
static void await_reply(struct rdma_cm_id *id)
{
	struct pollfd fds[] = {
		{ .fd = id->recv_cq_channel->fd, .events = POLLIN },
		{ .fd = id->channel->fd, .events = POLLIN },
	};
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *unused;

	CHECK(poll(fds, 2, -1) > 0);
	if (!fds[0].revents)
		fail("the server hung up", 0);
	CHECK(!ibv_get_cq_event(id->recv_cq_channel, &cq, &unused));
	ibv_ack_cq_events(cq, 1);
	CHECK(rdma_get_recv_comp(id, &wc) == 1);
	if (!wc.status)
		CHECK(rdma_get_send_comp(id, &wc) == 1);
	if (wc.status)
		fail(ibv_wc_status_str(wc.status), 0);
}

static void fetch(struct connection connection, size_t offset)
{
	struct rdma_cm_id *id = connection.id;
	struct ibv_mr *mr = connection.mr;
	struct buffers *buffers = mr->addr;
	size_t i;

	buffers->request.offset = htobe64(offset);
	buffers->request.length = htobe64(MAX_REPLY);
	CHECK_VERB(ibv_req_notify_cq(id->recv_cq, 0));
	CHECK(!rdma_post_recv(id, NULL, buffers->reply, MAX_REPLY, mr));
	CHECK(!rdma_post_send(id, NULL, &buffers->request,
			      sizeof(buffers->request), mr, 0));
	await_reply(id);

	for (i = 0; i < MAX_REPLY / sizeof(uint64_t); i++)
		if (buffers->reply[i] != word_at(offset / sizeof(uint64_t) + i))
			fail("the data is wrong", 0);
}

/* Whatever a provider returns, the caller sees -1 and a positive errno. */
static void overfill(struct rdma_cm_id *id, struct ibv_mr *mr)
{
	unsigned int posted = 0;
	int error;

	while (!rdma_post_recv(id, NULL, mr->addr, 1, mr))
		posted++;
	error = errno;
	printf("client: receive %u finds the queue full: -1, errno %d (%s)\n",
	       posted + 1, error, strerror(error));
	if (error != ENOMEM)
		fail("a full queue should give ENOMEM", 0);
}

static struct connection call(const struct options *options)
{
	struct rdma_addrinfo *address = resolve(options, 0);
	struct buffers *buffers = calloc(1, sizeof(*buffers));
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 2, .max_recv_wr = 2,
			 .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct connection connection;

	CHECK(buffers);
	CHECK(!rdma_create_ep(&connection.id, address, NULL, &attr));
	rdma_freeaddrinfo(address);
	connection.mr = rdma_reg_msgs(connection.id, buffers, sizeof(*buffers));
	CHECK(connection.mr);
	CHECK(!rdma_connect(connection.id, NULL));
	return connection;
}

static void hang_up(struct connection connection)
{
	void *buffers = connection.mr->addr;

	CHECK(!rdma_disconnect(connection.id));
	rdma_destroy_qp(connection.id);
	CHECK(!rdma_dereg_mr(connection.mr));
	rdma_destroy_ep(connection.id);
	free(buffers);
}

void run_client(const struct options *options)
{
	struct connection connection;
	unsigned int i, mib = 0;
	size_t offset;

	for (i = 0; i < options->workers; i++) {
		connection = call(options);
		for (offset = (size_t)i * MAX_REPLY; offset < options->size;
		     offset += (size_t)options->workers * MAX_REPLY, mib++)
			fetch(connection, offset);
		if (i == options->workers - 1)
			overfill(connection.id, connection.mr);
		hang_up(connection);
	}
	printf("client: verified %u MiB over %u connections\n", mib, i);
}

/*
 * Keeps one connection busy while it makes and ends others. Writes a byte to
 * the control socket when that has begun, and ends when the socket is shut down.
 */
void run_traffic(const struct options *options, int control)
{
	struct pollfd stop = { .fd = control, .events = POLLIN };
	struct connection kept = call(options), brief;
	unsigned int count = 0;
	bool last;

	CHECK(write(control, "", 1) == 1);
	do {
		last = poll(&stop, 1, 0);
		brief = call(options);
		fetch(brief, (size_t)count * MAX_REPLY % options->size);
		fetch(kept, (size_t)count++ * MAX_REPLY % options->size);
		hang_up(brief);
	} while (!last);
	hang_up(kept);
	printf("client: kept one connection and made %u more; all %u MiB were right\n",
	       count, 2 * count);
}
