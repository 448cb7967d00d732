// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Moving a context onto another process's kernel context.
 *
 * A queue's ring is registered first, and the create then names it by the iova
 * of that registration. The kernel takes the context's oldest ring with that
 * iova, whichever process it came from. An importer's rings therefore have an
 * iova that is no address and that no other process of the context ever uses.
 */
#include <config.h>

#include <errno.h>
#include <sys/mman.h>

#include <infiniband/sharing.h>

#include "umain.h"
#include "abi.h"

/* From the top: a mark, the ticket, a serial number, and the offset in a page */
#define KEY_MARK (1ULL << 63)
#define KEY_TICKET_SHIFT 32
#define KEY_NUM_TICKETS (1U << 30)
#define KEY_SERIAL_SHIFT 16
#define KEY_OFFSET_MASK 0xffff

static struct irdma_uvcontext *to_uvctx(struct ibv_context *context)
{
	return container_of(context, struct irdma_uvcontext, ibv_ctx.context);
}

/* Sets *key to what the create command must call the ring. */
int irdma_reg_ring(struct ibv_pd *pd, void *ring, size_t size,
		   struct verbs_mr *vmr, struct irdma_ureg_mr *cmd, __u64 *key)
{
	struct irdma_uvcontext *ctx = to_uvctx(pd->context);
	struct ib_uverbs_reg_mr_resp resp = {};
	uint16_t serial;
	int ret;

	*key = (uintptr_t)ring;
	if (ctx->ring_key) {
		/* It may wrap, since the kernel forgets a key at the create */
		serial = atomic_fetch_add(&ctx->ring_serial, 1);
		*key = ctx->ring_key | (__u64)serial << KEY_SERIAL_SHIFT |
		       (*key & KEY_OFFSET_MASK);
	}
	ret = ibv_cmd_reg_mr(pd, ring, size, *key, IBV_ACCESS_LOCAL_WRITE, vmr,
			     &cmd->ibv_cmd, sizeof(*cmd), &resp, sizeof(resp));
	if (!ret)
		verbs_share_list(pd->context, &vmr->ibv_mr.handle);
	return ret;
}

void irdma_dereg_ring(struct verbs_mr *vmr)
{
	if (!verbs_share_unlist(vmr->ibv_mr.context, &vmr->ibv_mr.handle))
		ibv_cmd_dereg_mr(vmr);
}

/* libibverbs knows a listed ring by the address of its handle. */
void irdma_move_ring(struct verbs_mr *to, struct verbs_mr *from)
{
	verbs_share_unlist(from->ibv_mr.context, &from->ibv_mr.handle);
	*to = *from;
	verbs_share_list(to->ibv_mr.context, &to->ibv_mr.handle);
}

void irdma_free_private_pd(struct irdma_uvcontext *ctx)
{
	struct ibv_pd *pd = &ctx->iwupd->ibv_pd;

	if (!verbs_share_unlist(pd->context, &pd->handle))
		irdma_ufree_pd(pd);
}

static int irdma_join(struct ibv_context *context, int old_fd)
{
	struct irdma_uvcontext *ctx = to_uvctx(context);
	int new_fd = context->cmd_fd;
	struct ibv_pd *pd;
	uint32_t ticket;
	void *db;
	int ret;

	ret = verbs_share_ticket(context, &ticket);
	if (ret)
		return ret;
	if (ticket >= KEY_NUM_TICKETS)
		return EUSERS;
	db = irdma_mmap(new_fd, ctx->db_mmap_key);
	if (db == MAP_FAILED)
		return errno;
	/* The rings of CQs need a PD, and the creator's goes when it closes */
	pd = irdma_ualloc_pd(context);
	if (!pd) {
		ret = errno;
		irdma_munmap(db);
		return ret;
	}

	if (old_fd >= 0) {
		context->cmd_fd = old_fd;
		irdma_free_private_pd(ctx);
		context->cmd_fd = new_fd;
		irdma_munmap(ctx->db);
	}
	pd->context = context;
	verbs_share_list(context, &pd->handle);
	ctx->iwupd = container_of(pd, struct irdma_upd, ibv_pd);
	ctx->db = db;
	ctx->ring_key = KEY_MARK | (__u64)ticket << KEY_TICKET_SHIFT;
	return 0;
}

const struct verbs_share_ops irdma_share_ops = {
	.pd_size = sizeof(struct irdma_upd),
	.mr_size = sizeof(struct irdma_umr),
	.join = irdma_join,
	.keyed_by_address = true,
	.rings_are_mrs = true,
};
