// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The client fetches a share of the data from each worker, and verifies it.
 */
#include <endian.h>

#include "prefork.h"

struct buffers {
	struct request request;
	uint64_t reply[MAX_REPLY / sizeof(uint64_t)];
};

static void complete(struct rdma_cm_id *id,
		     int (*get_comp)(struct rdma_cm_id *, struct ibv_wc *))
{
	struct ibv_wc wc;

	CHECK(get_comp(id, &wc) == 1);
	if (wc.status)
		fail(ibv_wc_status_str(wc.status), 0);
}

static void fetch(struct rdma_cm_id *id, struct ibv_mr *mr, size_t offset)
{
	struct buffers *buffers = mr->addr;
	size_t i;

	buffers->request.offset = htobe64(offset);
	buffers->request.length = htobe64(MAX_REPLY);
	CHECK(!rdma_post_recv(id, NULL, buffers->reply, MAX_REPLY, mr));
	CHECK(!rdma_post_send(id, NULL, &buffers->request,
			      sizeof(buffers->request), mr, 0));
	complete(id, rdma_get_send_comp);
	complete(id, rdma_get_recv_comp);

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

static void visit(const struct options *options, unsigned int worker,
		  struct buffers *buffers)
{
	struct rdma_addrinfo *address = resolve(options, worker, 0);
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 2, .max_recv_wr = 2,
			 .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct rdma_cm_id *id;
	unsigned int mib = 0;
	struct ibv_mr *mr;
	size_t offset;

	CHECK(!rdma_create_ep(&id, address, NULL, &attr));
	rdma_freeaddrinfo(address);
	mr = rdma_reg_msgs(id, buffers, sizeof(*buffers));
	CHECK(mr);
	CHECK(!rdma_connect(id, NULL));

	for (offset = (size_t)worker * MAX_REPLY; offset < options->size;
	     offset += (size_t)options->workers * MAX_REPLY, mib++)
		fetch(id, mr, offset);
	printf("client: verified %u MiB from worker %u\n", mib, worker);
	if (worker == options->workers - 1)
		overfill(id, mr);

	CHECK(!rdma_disconnect(id));
	rdma_destroy_qp(id);
	CHECK(!rdma_dereg_mr(mr));
	rdma_destroy_ep(id);
}

void run_client(const struct options *options)
{
	struct buffers *buffers = calloc(1, sizeof(*buffers));
	unsigned int i;

	CHECK(buffers);
	for (i = 0; i < options->workers; i++)
		visit(options, i, buffers);
	free(buffers);
}
