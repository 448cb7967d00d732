// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* A T5. Its queues are kernel memory, and remove_mmap() lets a key work once. */
#include "standin.h"
#include "kernel-headers/rdma/cxgb4-abi.h"

#define QUEUE (STANDIN_MEMORY | STANDIN_ONCE)
#define DOORBELL (STANDIN_DOORBELL | STANDIN_ONCE)

/* One more entry holds the queue's status, and a flush area may follow. */
static size_t queue_size(u32 entries, size_t entry_size)
{
	return PAGE_ALIGN((entries + 1) * entry_size + 128);
}

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct c4iw_alloc_ucontext_resp resp = {
		.status_page_key = standin_map(object, PAGE_SIZE, QUEUE),
		.status_page_size = PAGE_SIZE,
	};
	/* Flags, then the first number and the count of QPs and of CQs. */
	const u64 status[] = { 0, 0, 2 * STANDIN_MAX_QUEUES, 0, STANDIN_MAX_QUEUES };

	if (!object->error)
		memcpy(standin_memory(object), status, sizeof(status));
	return standin_reply(object, udata, &resp);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct c4iw_create_cq_resp resp = {
		.cqid = object->id,
		.size = entries + 1,
		.memsize = queue_size(entries + 1, 64),
		.flags = C4IW_64B_CQE,
	};

	resp.key = standin_map(object, resp.memsize, QUEUE);
	resp.gts_key = standin_map(object, PAGE_SIZE, DOORBELL);
	return standin_reply(object, udata, &resp);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct c4iw_create_qp_resp resp = {
		.sqid = object->id,
		.rqid = object->id + STANDIN_MAX_QUEUES,
		.sq_size = cap->max_send_wr + 1,
		.rq_size = cap->max_recv_wr + 1,
		.sq_memsize = queue_size(cap->max_send_wr + 1, 320),
		.rq_memsize = queue_size(cap->max_recv_wr + 1, 128),
	};

	resp.sq_key = standin_map(object, resp.sq_memsize, QUEUE);
	resp.rq_key = standin_map(object, resp.rq_memsize, QUEUE);
	resp.sq_db_gts_key = standin_map(object, PAGE_SIZE, DOORBELL);
	resp.rq_db_gts_key = standin_map(object, PAGE_SIZE, DOORBELL);
	return standin_reply(object, udata, &resp);
}

static int srq(struct standin_object *object, struct ib_udata *udata,
	       struct ib_srq_attr *attr)
{
	struct c4iw_create_srq_resp resp = {
		.srqid = object->id,
		.srq_size = attr->max_wr + 1,
		.srq_memsize = queue_size(attr->max_wr + 1, 128),
	};

	resp.srq_key = standin_map(object, resp.srq_memsize, QUEUE);
	resp.srq_db_gts_key = standin_map(object, PAGE_SIZE, DOORBELL);
	return standin_reply(object, udata, &resp);
}

const struct standin_personality standin_cxgb4[] = {
	{ "cxgb4", RDMA_DRIVER_CXGB4, C4IW_UVERBS_ABI_VERSION,
	  .pci_vendor = 0x1425, .pci_device = 0x5401, .context = context,
	  .pd = standin_reply_id, .cq = cq, .qp = qp, .srq = srq },
	{},
};
