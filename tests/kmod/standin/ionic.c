// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* AMD's Pensando, with one DMA pipeline. */
#include "standin.h"
#include "kernel-headers/rdma/ionic-abi.h"

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct ionic_ctx_resp resp = {
		.page_shift = PAGE_SHIFT,
		.dbell_offset = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL),
		.version = 2,
		.qp_opcodes = 16,
		.sq_qtype = 3,
		.rq_qtype = 4,
		.cq_qtype = 5,
		.max_stride = 9,
		.udma_count = 1,
	};

	return standin_reply(object, udata, &resp);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct ionic_cq_resp resp = { .cqid[0] = object->id, .udma_mask = 1 };

	return standin_reply(object, udata, &resp);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct ionic_qp_resp resp = { .qpid = object->id };

	return standin_reply(object, udata, &resp);
}

static int ah(struct standin_object *object, struct ib_udata *udata,
	      struct rdma_ah_attr *attr)
{
	return standin_reply_id(object, udata);
}

const struct standin_personality standin_ionic[] = {
	{ "ionic", STANDIN_DRIVER_IONIC, IONIC_ABI_VERSION, .context = context,
	  .cq = cq, .qp = qp, .ah = ah },
	{},
};
