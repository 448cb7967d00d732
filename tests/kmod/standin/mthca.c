// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* The two InfiniHosts, which have a data path each. */
#include "standin.h"
#include "kernel-headers/rdma/mthca-abi.h"

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct mthca_alloc_ucontext_resp resp = {
		.qp_tab_size = STANDIN_MAX_QUEUES,
		.uarc_size = 16 * PAGE_SIZE,
	};

	standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	return standin_reply(object, udata, &resp);
}

static int arbel_qp(struct standin_object *object, struct ib_udata *udata,
		    struct ib_qp_cap *cap)
{
	if (cap->max_send_wr)
		cap->max_send_wr = roundup_pow_of_two(cap->max_send_wr);
	if (cap->max_recv_wr)
		cap->max_recv_wr = roundup_pow_of_two(cap->max_recv_wr);
	return 0;
}

#define MTHCA(name, id, qp_hook)                                               \
	{ name, RDMA_DRIVER_MTHCA, MTHCA_UVERBS_ABI_VERSION,                   \
	  .pci_vendor = 0x15b3, .pci_device = id, .context = context,          \
	  .pd = standin_reply_id, .cq = standin_cq_id, .qp = qp_hook,          \
	  .srq = standin_srq_id }

const struct standin_personality standin_mthca[] = {
	MTHCA("mthca", 0x6282, arbel_qp),
	MTHCA("mthca-tavor", 0x5a44, NULL),
	{},
};
