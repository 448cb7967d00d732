// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* VMware's paravirtual device. */
#include "standin.h"
#include "kernel-headers/rdma/vmw_pvrdma-abi.h"

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct pvrdma_alloc_ucontext_resp resp = {
		.qp_tab_size = STANDIN_MAX_QUEUES,
	};

	standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	return standin_reply(object, udata, &resp);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct pvrdma_create_qp_resp resp = { object->id, object->id };

	return standin_reply(object, udata, &resp);
}

const struct standin_personality standin_vmw_pvrdma[] = {
	{ "vmw_pvrdma", RDMA_DRIVER_VMW_PVRDMA, PVRDMA_UVERBS_ABI_VERSION,
	  .ethernet = true, .context = context, .pd = standin_reply_id,
	  .cq = standin_cq_id, .qp = qp, .srq = standin_srq_id },
	{},
};
