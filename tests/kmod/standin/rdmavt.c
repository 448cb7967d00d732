// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* hfi1 and qib: rings in kernel memory, and sends by system call. */
#include "standin.h"

#define ABI_VERSION 2

static int ring(struct standin_object *object, struct ib_udata *udata,
		u32 entries, size_t entry_size)
{
	u64 resp = standin_map(object, 8 + (entries + 1) * entry_size,
			       STANDIN_MEMORY | STANDIN_ONCE);

	return standin_reply(object, udata, &resp);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	return ring(object, udata, entries, sizeof(struct ib_uverbs_wc));
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	return ring(object, udata, cap->max_recv_wr, 16 + 16 * cap->max_recv_sge);
}

static int srq(struct standin_object *object, struct ib_udata *udata,
	       struct ib_srq_attr *attr)
{
	return ring(object, udata, attr->max_wr, 16 + 16 * attr->max_sge);
}

const struct standin_personality standin_rdmavt[] = {
	{ "hfi1verbs", RDMA_DRIVER_HFI1, ABI_VERSION, .cq = cq, .qp = qp,
	  .srq = srq },
	{ "ipathverbs", RDMA_DRIVER_QIB, ABI_VERSION, .cq = cq, .qp = qp,
	  .srq = srq },
	{},
};
