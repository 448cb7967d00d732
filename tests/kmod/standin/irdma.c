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

static int mr(struct standin_object *object, struct ib_udata *udata, u64 iova)
{
	struct irdma_mem_reg_req req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	if (req.reg_type != IRDMA_MEMREG_TYPE_MEM)
		object->ring_key = iova;
	return 0;
}

struct claim {
	struct standin_object *queue;
	u64 key;
	u32 ring;
};

static bool claim_ring(struct standin_object *ring, void *arg)
{
	struct claim *claim = arg;

	if (!claim->key || ring->ring_key != claim->key ||
	    ring->ucontext != claim->queue->ucontext)
		return false;
	if (ring->process != claim->queue->process) {
		atomic_inc(&standin_faults);
		return false;
	}
	ring->ring_key = 0;
	claim->ring = ring->id;
	return false;
}

/*
 * irdma_get_pbl() gives a queue the context's oldest unclaimed ring with that
 * iova, whichever process registered it. The key is word index of the request.
 */
static int take_ring(struct standin_object *object, struct ib_udata *udata,
		     int index)
{
	struct claim claim = { object };
	u64 req[2] = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	claim.key = req[index];
	standin_any(claim_ring, &claim);
	if (!claim.ring)
		return -EPROTO;
	object->uses[index] = claim.ring;
	return 0;
}

static int resize(struct standin_object *object, struct ib_udata *udata)
{
	return take_ring(object, udata, 0);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct irdma_create_cq_resp resp = { object->id, entries };

	return take_ring(object, udata, 0) ?: take_ring(object, udata, 1) ?:
	       standin_reply(object, udata, &resp);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct irdma_create_qp_resp resp = {
		.qp_id = object->id,
		.actual_sq_size = cap->max_send_wr,
		.actual_rq_size = cap->max_recv_wr,
	};

	return take_ring(object, udata, 0) ?: standin_reply(object, udata, &resp);
}

static int srq(struct standin_object *object, struct ib_udata *udata,
	       struct ib_srq_attr *attr)
{
	u32 resp[] = { object->id, roundup_pow_of_two(attr->max_wr + 1) };

	return take_ring(object, udata, 0) ?: standin_reply(object, udata, &resp);
}

static int ah(struct standin_object *object, struct ib_udata *udata,
	      struct rdma_ah_attr *attr)
{
	return standin_reply_id(object, udata);
}

/* irdma_del_memlist() refuses a ring that a queue has; Linux 6.1 unpins it. */
const struct standin_personality standin_irdma[] = {
	{ "irdma", RDMA_DRIVER_IRDMA, IRDMA_ABI_VER, .mr = mr, .resize = resize,
	  .context = context, .pd = standin_reply_id, .cq = cq, .qp = qp,
	  .srq = srq, .ah = ah, .in_use_error = EBUSY, .in_use_is_fault = true },
	{},
};
