// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* QLogic's FastLinQ, as RoCE. */
#include "standin.h"
#include "kernel-headers/rdma/qedr-abi.h"

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct qedr_alloc_ucontext_resp resp = {
		.db_pa = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL),
		.db_size = PAGE_SIZE,
		.max_send_wr = STANDIN_MAX_WR,
		.max_recv_wr = STANDIN_MAX_WR,
		.max_srq_wr = STANDIN_MAX_WR,
		.max_cqes = STANDIN_MAX_WR,
		.sges_per_send_wr = 6,
		.sges_per_recv_wr = 4,
		.sges_per_srq_wr = 4,
		.dpm_flags = QEDR_DPM_TYPE_ROCE_ENHANCED | QEDR_DPM_TYPE_ROCE_LEGACY,
	};

	return standin_reply(object, udata, &resp);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct qedr_create_cq_uresp resp = {
		.icid = object->id,
		.db_offset = 0x100,
		.db_rec_addr = standin_map(object, PAGE_SIZE, STANDIN_MEMORY),
	};

	return standin_reply(object, udata, &resp);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct qedr_create_qp_uresp resp = {
		.qp_id = object->id,
		.sq_icid = object->id,
		.rq_icid = object->id,
		.sq_db_offset = 0x110,
		.rq_db_offset = 0x120,
	};

	resp.sq_db_rec_addr = standin_map(object, PAGE_SIZE, STANDIN_MEMORY);
	resp.rq_db_rec_addr = standin_map(object, PAGE_SIZE, STANDIN_MEMORY);
	return standin_reply(object, udata, &resp);
}

const struct standin_personality standin_qedr[] = {
	{ "qedr", RDMA_DRIVER_QEDR, QEDR_ABI_VERSION, .context = context,
	  .pd = standin_reply_id, .cq = cq, .qp = qp, .srq = standin_srq_id },
	{},
};
