// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The client fetches the data over several connections, and verifies it.
 */
#include <endian.h>
#include <netdb.h>
#include <poll.h>

#include "prefork.h"

struct buffers {
	struct request request;
	uint64_t reply[MAX_REPLY / sizeof(uint64_t)];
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

void fetch(struct connection connection, size_t offset)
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

static struct rdma_addrinfo *resolve(const struct options *options)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *result;
	char port[16];
	int ret;

	snprintf(port, sizeof(port), "%u", options->port);
	ret = rdma_getaddrinfo(options->address, port, &hints, &result);
	if (ret)
		fail(ret == -1 ? "rdma_getaddrinfo" : gai_strerror(ret),
		     ret == -1 ? errno : 0);
	return result;
}

/* Returns false, with errno set, if the server cannot be reached or refuses. */
bool call(const struct options *options, struct connection *connection)
{
	struct rdma_addrinfo *address = resolve(options);
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 2, .max_recv_wr = 2,
			 .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct buffers *buffers;
	int error = 0;

	if (rdma_create_ep(&connection->id, address, NULL, &attr)) {
		error = errno;
	} else if (rdma_connect(connection->id, NULL)) {
		error = errno;
		rdma_destroy_ep(connection->id);
	}
	rdma_freeaddrinfo(address);
	errno = error;
	if (error)
		return false;

	buffers = calloc(1, sizeof(*buffers));
	CHECK(buffers);
	connection->mr = rdma_reg_msgs(connection->id, buffers, sizeof(*buffers));
	CHECK(connection->mr);
	return true;
}

void hang_up(struct connection connection)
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
		if (!call(options, &connection))
			fail("cannot connect", errno);
		for (offset = (size_t)i * MAX_REPLY; offset < options->size;
		     offset += (size_t)options->workers * MAX_REPLY, mib++)
			fetch(connection, offset);
		hang_up(connection);
	}
	printf("client: verified %u MiB over %u connections\n", mib, i);
}
