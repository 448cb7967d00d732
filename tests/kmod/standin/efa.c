// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* An EFA. It maps nothing for the context: each queue has its doorbell. */
#include "standin.h"
#include "kernel-headers/rdma/efa-abi.h"

static int device(struct ib_udata *udata)
{
	struct efa_ibv_ex_query_device_resp resp = {
		.max_sq_wr = STANDIN_MAX_WR,
		.max_rq_wr = STANDIN_MAX_WR,
		.max_sq_sge = 2,
		.max_rq_sge = 3,
		.device_caps = EFA_QUERY_DEVICE_CAPS_CQ_NOTIFICATIONS,
	};

	return ib_copy_to_udata(udata, &resp, min(sizeof(resp), udata->outlen));
}

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct efa_ibv_alloc_ucontext_resp resp = {
		.cmds_supp_udata_mask = EFA_USER_CMDS_SUPP_UDATA_QUERY_DEVICE |
					EFA_USER_CMDS_SUPP_UDATA_CREATE_AH,
		.sub_cqs_per_cq = 2,
		.inline_buf_size = 32,
		.max_llq_size = 64 * STANDIN_MAX_WR,
	};

	return standin_reply(object, udata, &resp);
}

static int pd(struct standin_object *object, struct ib_udata *udata)
{
	struct efa_ibv_alloc_pd_resp resp = { .pdn = object->id };

	return standin_reply(object, udata, &resp);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct efa_ibv_create_cq_resp resp = { .cq_idx = object->id };
	struct efa_ibv_create_cq req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	resp.q_mmap_size = PAGE_ALIGN((u64)entries * req.cq_entry_size *
				      req.num_sub_cqs);
	resp.q_mmap_key = standin_map(object, resp.q_mmap_size, STANDIN_MEMORY);
	resp.comp_mask = EFA_CREATE_CQ_RESP_DB_OFF;
	resp.db_mmap_key = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	return standin_reply(object, udata, &resp);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct efa_ibv_create_qp_resp resp = {};
	struct efa_ibv_create_qp req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	resp.sq_db_mmap_key = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	resp.rq_db_mmap_key = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	resp.llq_desc_mmap_key =
		standin_map(object, req.sq_ring_size, STANDIN_DOORBELL);
	resp.rq_mmap_size = PAGE_ALIGN(req.rq_ring_size);
	resp.rq_mmap_key = standin_map(object, req.rq_ring_size, STANDIN_MEMORY);
	return standin_reply(object, udata, &resp);
}

static int ah(struct standin_object *object, struct ib_udata *udata,
	      struct rdma_ah_attr *attr)
{
	struct efa_ibv_create_ah_resp resp = { .efa_address_handle = object->id };

	return standin_reply(object, udata, &resp);
}

const struct standin_personality standin_efa[] = {
	{ "efa", RDMA_DRIVER_EFA, EFA_UVERBS_ABI_VERSION, .device = device,
	  .context = context, .pd = pd, .cq = cq, .qp = qp, .ah = ah },
	{},
};
