// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Emulex's Skyhawk. Its queues are kernel memory. */
#include "standin.h"
#include "kernel-headers/rdma/ocrdma-abi.h"

#define CQE_SIZE 16
#define WQE_SIZE 256
#define RQE_SIZE 128
#define AH_ID_MASK 0x3ff

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct ocrdma_alloc_ucontext_resp resp = {
		.wqe_size = WQE_SIZE,
		.rqe_size = RQE_SIZE,
		.max_inline_data = 64,
		.ah_tbl_page = standin_map(object, PAGE_SIZE, STANDIN_MEMORY),
		.ah_tbl_len = PAGE_SIZE,
	};

	if (!object->error)
		standin_context(object)->page = standin_memory(object);
	return standin_reply(object, udata, &resp);
}

static int pd(struct standin_object *object, struct ib_udata *udata)
{
	struct ocrdma_alloc_pd_uresp resp = { .id = object->id };

	return standin_reply(object, udata, &resp);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct ocrdma_create_cq_uresp resp = {
		.cq_id = object->id,
		.max_hw_cqe = entries + 1,
		.num_pages = 1,
		.page_size = PAGE_ALIGN((entries + 1) * CQE_SIZE),
		.db_page_addr = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL),
		.db_page_size = PAGE_SIZE,
	};

	resp.page_addr[0] = standin_map(object, resp.page_size, STANDIN_MEMORY);
	return standin_reply(object, udata, &resp);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct ocrdma_create_qp_uresp resp = {
		.qp_id = object->id,
		.num_wqe_allocated = roundup_pow_of_two(cap->max_send_wr + 1),
		.num_rqe_allocated = roundup_pow_of_two(cap->max_recv_wr + 1),
		.num_sq_pages = 1,
		.num_rq_pages = 1,
		.db_page_addr = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL),
		.db_page_size = PAGE_SIZE,
		.db_sq_offset = 0x1c0,
		.db_rq_offset = 0x100,
		.db_shift = 24,
	};

	resp.sq_page_size = PAGE_ALIGN(resp.num_wqe_allocated * WQE_SIZE);
	resp.rq_page_size = PAGE_ALIGN(resp.num_rqe_allocated * RQE_SIZE);
	resp.sq_page_addr[0] = standin_map(object, resp.sq_page_size, STANDIN_MEMORY);
	resp.rq_page_addr[0] = standin_map(object, resp.rq_page_size, STANDIN_MEMORY);
	return standin_reply(object, udata, &resp);
}

static int srq(struct standin_object *object, struct ib_udata *udata,
	       struct ib_srq_attr *attr)
{
	struct ocrdma_create_srq_uresp resp = {
		.rq_dbid = object->id,
		.num_rqe_allocated = roundup_pow_of_two(attr->max_wr + 1),
		.num_rq_pages = 1,
		.db_page_addr = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL),
		.db_page_size = PAGE_SIZE,
		.db_rq_offset = 0x100,
		.db_shift = 24,
	};

	resp.rq_page_size = PAGE_ALIGN(resp.num_rqe_allocated * RQE_SIZE);
	resp.rq_page_addr[0] = standin_map(object, resp.rq_page_size, STANDIN_MEMORY);
	return standin_reply(object, udata, &resp);
}

/* The DLID names the slot of the context's table in which the id returns. */
static int ah(struct standin_object *object, struct ib_udata *udata,
	      struct rdma_ah_attr *attr)
{
	u32 *table = standin_context(object)->page;

	table[rdma_ah_get_dlid(attr) & AH_ID_MASK] = object->id & AH_ID_MASK;
	return 0;
}

const struct standin_personality standin_ocrdma[] = {
	{ "ocrdma", RDMA_DRIVER_OCRDMA, OCRDMA_ABI_VERSION, .context = context,
	  .pd = pd, .cq = cq, .qp = qp, .srq = srq, .ah = ah },
	{},
};
