/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * The program of inlines.sh, in C and C++: one successful call of each inline,
 * with arguments that the compiler cannot see, on verbs that do nothing.
 */
#include <rdma/rdma_verbs.h>

#define CALL(name, ...)                                                        \
	long once_##name(struct rdma_cm_id *id, void *addr, size_t length,     \
			 struct ibv_mr *mr, struct ibv_ah *ah, int count)      \
	{                                                                      \
		(void)id, (void)addr, (void)length;                            \
		(void)mr, (void)ah, (void)count;                               \
		return (long)rdma_##name(__VA_ARGS__);                         \
	}

#define SGL ((struct ibv_sge *)addr)
#define WC ((struct ibv_wc *)addr)

CALL(seterrno, count - 1)
CALL(reg_msgs, id, addr, length)
CALL(reg_read, id, addr, length)
CALL(reg_write, id, addr, length)
CALL(dereg_mr, mr)
CALL(post_recvv, id, NULL, SGL, count)
CALL(post_sendv, id, NULL, SGL, count, 0)
CALL(post_readv, id, NULL, SGL, count, 0, 0, 0)
CALL(post_writev, id, NULL, SGL, count, 0, 0, 0)
CALL(post_recv, id, NULL, addr, length, mr)
CALL(post_send, id, NULL, addr, length, mr, 0)
CALL(post_read, id, NULL, addr, length, mr, 0, 0, 0)
CALL(post_write, id, NULL, addr, length, mr, 0, 0, 0)
CALL(post_ud_send, id, NULL, addr, length, mr, 0, ah, 0)
CALL(get_send_comp, id, WC)
CALL(get_recv_comp, id, WC)

#ifdef WITH_MAIN
static struct ibv_mr region;

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad)
{
	return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
		     struct ibv_recv_wr **bad)
{
	return 0;
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	return 1;
}

__attribute__((noipa)) struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr,
						   size_t length, int access)
{
	return &region;
}

__attribute__((noipa)) int ibv_dereg_mr(struct ibv_mr *mr)
{
	return 0;
}

__attribute__((noipa)) int ibv_get_cq_event(struct ibv_comp_channel *channel,
					    struct ibv_cq **cq, void **context)
{
	return -1;
}

__attribute__((noipa)) void ibv_ack_cq_events(struct ibv_cq *cq,
					      unsigned int count)
{
}

int main(void)
{
	struct ibv_context context = { .ops = { .poll_cq = poll_cq,
						.post_send = post_send,
						.post_recv = post_recv } };
	struct ibv_qp qp = { .context = &context, .qp_type = IBV_QPT_RC };
	struct ibv_cq cq = { .context = &context };
	struct ibv_pd pd = { .context = &context };
	struct rdma_cm_id id = { .qp = &qp, .pd = &pd, .send_cq = &cq,
				 .recv_cq = &cq };
	typeof(once_seterrno) *volatile calls[] = {
		once_seterrno, once_reg_msgs, once_reg_read, once_reg_write,
		once_dereg_mr, once_post_recvv, once_post_sendv, once_post_readv,
		once_post_writev, once_post_recv, once_post_send, once_post_read,
		once_post_write, once_post_ud_send, once_get_send_comp,
		once_get_recv_comp, NULL,
	};
	static char buffer[64];
	struct ibv_ah ah;
	int i;

	region.addr = buffer;
	region.length = sizeof(buffer);
	for (i = 0; calls[i]; i++)
		if (calls[i](&id, buffer, 8, &region, &ah, 1) == -1)
			return 1;
	return 0;
}
#endif
