// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the inlines fail with a true errno, whatever the provider's habit
 */
#include <limits.h>

#include "cm.h"

static struct t_device device;
static struct rdma_cm_id *id;
static struct ibv_mr *mr;
static char buffer[64];
static int answer;

/* No software provider fails in all the ways of the others, so these pose. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad)
{
	return answer;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
		     struct ibv_recv_wr **bad)
{
	return answer;
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	return answer < 0 ? answer : 0;
}

static int notify_cq(struct ibv_cq *cq, int solicited)
{
	return answer;
}

static void connect_on(const struct t_device *on)
{
	struct t_pair pair = { .from = on };

	t_advance(&pair, T_ESTABLISHED);
	id = pair.client;
	mr = T_CHECK(rdma_reg_msgs(id, buffer, sizeof(buffer)));
}

static void habits(void)
{
	static const int table[][2] = {
		{ ENOMEM, ENOMEM }, { EPERM, EPERM }, { -ENOMEM, ENOMEM },
		{ -EINVAL, EINVAL }, { -1, EIO }, { -2, EIO }, { INT_MIN, EIO },
	};
	struct ibv_wc wc;
	size_t i;
	int want;

	connect_on(&device);
	id->verbs->ops.post_send = post_send;
	id->verbs->ops.post_recv = post_recv;
	id->verbs->ops.poll_cq = poll_cq;
	id->verbs->ops.req_notify_cq = notify_cq;
	for (i = 0; i < T_COUNT(table); i++) {
		answer = table[i][0];
		want = table[i][1];
		T_ERRNO(rdma_seterrno(answer), -1, want);
		T_ERRNO(rdma_post_recv(id, NULL, buffer, 8, mr), -1, want);
		T_ERRNO(rdma_post_send(id, NULL, buffer, 8, mr, 0), -1, want);
		T_ERRNO(rdma_post_read(id, NULL, buffer, 8, mr, 0, 0, 0), -1, want);
		T_ERRNO(rdma_post_write(id, NULL, buffer, 8, mr, 0, 0, 0), -1, want);
		T_ERRNO(rdma_get_send_comp(id, &wc), -1, want);
		T_ERRNO(rdma_get_recv_comp(id, &wc), -1, want);
	}

	errno = EDOM;
	T_OK(rdma_seterrno(0));
	T_EQUAL(errno, EDOM);
}

static void full_queue(void)
{
	struct t_device siw = t_plug("siw", 1);

	connect_on(&siw);
	while (!rdma_post_recv(id, NULL, buffer, 8, mr))
		;
	T_ERRNO(rdma_post_recv(id, NULL, buffer, 8, mr), -1, ENOMEM);
}

static void arguments(void)
{
	struct ibv_mr whole = { .length = SIZE_MAX };
	/* The compiler must not see that these overrun the buffer. */
	volatile size_t huge = (size_t)UINT32_MAX + 17, size = sizeof(buffer);
	struct ibv_ah ah = {};

	connect_on(&device);
	if (huge > UINT32_MAX) {
		T_ERRNO(rdma_post_send(id, NULL, buffer, huge, mr, 0), -1, EINVAL);
		T_ERRNO(rdma_post_recv(id, NULL, buffer, huge, &whole), -1, EINVAL);
		T_ERRNO(rdma_post_read(id, NULL, buffer, huge, mr, 0, 0, 0), -1,
			EINVAL);
		T_ERRNO(rdma_post_write(id, NULL, buffer, huge, mr, 0, 0, 0), -1,
			EINVAL);
		T_ERRNO(rdma_post_ud_send(id, NULL, buffer, huge, mr, 0, &ah, 0),
			-1, EINVAL);
		T_ERRNO(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
					buffer, huge - 15), -1, EINVAL);
	}
	T_ERRNO(rdma_post_recv(id, NULL, buffer + 1, size, mr), -1,
		EINVAL);
	T_ERRNO(rdma_post_recv(id, NULL, buffer, size + 1, mr), -1,
		EINVAL);
	T_ERRNO(rdma_post_recv(id, NULL, &whole, 1, mr), -1, EINVAL);
	T_ERRNO(rdma_post_recv(id, NULL, buffer, 8, NULL), -1, EINVAL);
	T_ERRNO(rdma_post_read(id, NULL, buffer, 8, NULL, 0, 0, 0), -1, EINVAL);
	T_ERRNO(rdma_post_sendv(id, NULL, NULL, -1, 0), -1, EINVAL);
	T_ERRNO(rdma_post_recvv(id, NULL, NULL, -1), -1, EINVAL);
	T_ERRNO(rdma_dereg_mr(NULL), -1, EINVAL);

	/* All of an MR, one with no address, and an offset in a zero-based one */
	T_OK(rdma_post_recv(id, NULL, buffer, sizeof(buffer), mr));
	T_OK(rdma_post_recv(id, NULL, buffer, 8, &whole));
	T_OK(rdma_post_recv(id, NULL, (void *)8, 8, mr));
}

/* One CQ has no channel, and the other shares its channel with a third. */
static void own_cq(void)
{
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct t_pair pair = { .from = &device };
	struct ibv_comp_channel *channel;
	struct ibv_context *context;
	struct ibv_sge none = {};
	struct ibv_wc wc;

	t_advance(&pair, T_ADDR_RESOLVED);
	context = pair.client->verbs;
	channel = T_CHECK(ibv_create_comp_channel(context));
	attr.send_cq = T_CHECK(ibv_create_cq(context, 4, NULL, channel, 0));
	attr.recv_cq = T_CHECK(ibv_create_cq(context, 4, NULL, NULL, 0));
	T_OK(rdma_create_qp(pair.client, NULL, &attr));
	T_ERRNO(rdma_get_recv_comp(pair.client, &wc), -1, EAGAIN);
	rdma_destroy_qp(pair.client);
	T_OK(ibv_destroy_cq(attr.recv_cq));

	attr.recv_cq = T_CHECK(ibv_create_cq(context, 4, NULL, channel, 0));
	T_OK(rdma_create_qp(pair.client, NULL, &attr));
	t_advance(&pair, T_ESTABLISHED);
	t_exchange(pair.client, pair.server);
	t_exchange(pair.server, pair.client);

	T_OK(ibv_req_notify_cq(attr.send_cq, 0));
	T_OK(rdma_post_recvv(pair.server, NULL, &none, 1));
	T_OK(rdma_post_sendv(pair.client, NULL, NULL, 0, 0));
	t_complete(attr.send_cq);
	t_await_input(channel->fd);
	t_set_nonblocking(channel->fd);
	T_ERRNO(rdma_get_recv_comp(pair.client, &wc), -1, EAGAIN);

	/* These hang if an event was acknowledged on the wrong CQ. */
	t_close_pair(&pair);
	T_OK(ibv_destroy_cq(attr.send_cq));
	T_OK(ibv_destroy_cq(attr.recv_cq));
	T_OK(ibv_destroy_comp_channel(channel));
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(habits),
		T_PART(full_queue),
		T_PART(arguments),
		T_PART(own_cq),
		{},
	};

	device = t_plug("rxe", 0);
	return t_run_parts(parts, &device);
}
