// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Alibaba's ERDMA. */
#include "standin.h"
#include "kernel-headers/rdma/erdma-abi.h"

#define SDB_ENTRY 1

static int context(struct standin_object *object, struct ib_udata *udata)
{
	const char *name = standin_personality(object->ucontext->device)->name;
	struct erdma_uresp_alloc_ctx resp = {};

	/* Linux 6.1's alloc_db_resources(), once the whole pages have run out. */
	if (strstr(name, "crowded")) {
		resp.sdb_type = SDB_ENTRY;
		resp.sdb_offset = standin_context(object)->number % 16;
	}
	resp.sdb = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	resp.rdb = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	resp.cdb = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	return standin_reply(object, udata, &resp);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct erdma_uresp_create_cq resp = { object->id, entries };
	struct erdma_ureq_create_cq req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	standin_doorbell_record(object, req.db_record_va);
	return standin_reply(object, udata, &resp);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct erdma_uresp_create_qp resp = {
		.qp_id = object->id,
		.num_sqe = roundup_pow_of_two(4 * (cap->max_send_wr ?: 1)),
		.num_rqe = roundup_pow_of_two(cap->max_recv_wr ?: 1),
	};
	struct erdma_ureq_create_qp req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	standin_doorbell_record(object, req.db_record_va);
	resp.rq_offset = PAGE_ALIGN(resp.num_sqe * 32);
	return standin_reply(object, udata, &resp);
}

const struct standin_personality standin_erdma[] = {
	{ "erdma", RDMA_DRIVER_ERDMA, ERDMA_ABI_VERSION, .context = context,
	  .cq = cq, .qp = qp },
	{ "erdma-crowded", RDMA_DRIVER_ERDMA, ERDMA_ABI_VERSION,
	  .context = context, .cq = cq, .qp = qp },
	{},
};
