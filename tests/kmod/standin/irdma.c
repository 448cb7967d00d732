// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Intel's third generation, or the second where the provider has no SRQ. */
#include "standin.h"
#include "kernel-headers/rdma/irdma-abi.h"

#define FEATURE_CQ_RESIZE BIT(1)
#define FEATURE_SRQ BIT(7)

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct irdma_alloc_ucontext_resp resp = {
		.kernel_ver = IRDMA_ABI_VER,
		.db_mmap_key = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL),
		.hw_rev = 2,
		.feature_flags = FEATURE_CQ_RESIZE,
		.max_hw_wq_frags = 13,
		.max_hw_read_sges = 13,
		.max_hw_inline = 101,
		.max_hw_rq_quanta = STANDIN_MAX_WR,
		.max_hw_wq_quanta = STANDIN_MAX_WR,
		.max_hw_sq_chunk = 8,
		.min_hw_cq_size = 1,
		.max_hw_cq_size = STANDIN_MAX_WR,
	};

#ifdef HAVE_IRDMA_SRQ
	resp.hw_rev = 3;
	resp.feature_flags |= FEATURE_SRQ;
	resp.max_hw_srq_quanta = STANDIN_MAX_WR;
#endif
	return standin_reply(object, udata, &resp);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct irdma_create_cq_resp resp = { object->id, entries };

	return standin_reply(object, udata, &resp);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct irdma_create_qp_resp resp = {
		.qp_id = object->id,
		.actual_sq_size = cap->max_send_wr,
		.actual_rq_size = cap->max_recv_wr,
	};

	return standin_reply(object, udata, &resp);
}

static int srq(struct standin_object *object, struct ib_udata *udata,
	       struct ib_srq_attr *attr)
{
	u32 resp[] = { object->id, roundup_pow_of_two(attr->max_wr + 1) };

	return standin_reply(object, udata, &resp);
}

static int ah(struct standin_object *object, struct ib_udata *udata,
	      struct rdma_ah_attr *attr)
{
	return standin_reply_id(object, udata);
}

const struct standin_personality standin_irdma[] = {
	{ "irdma", RDMA_DRIVER_IRDMA, IRDMA_ABI_VER, .resizes_cq = true,
	  .context = context, .pd = standin_reply_id, .cq = cq, .qp = qp,
	  .srq = srq, .ah = ah },
	{},
};
