// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* A HIP09, without direct WQEs: the provider can write those on Arm only. */
#include "standin.h"
#include "kernel-headers/rdma/hns-abi.h"

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct hns_roce_ib_alloc_ucontext_resp resp = {
		.qp_tab_size = STANDIN_MAX_QUEUES,
		.srq_tab_size = STANDIN_MAX_QUEUES,
		.cqe_size = 64,
	};

	standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	return standin_reply(object, udata, &resp);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct hns_roce_ib_create_cq_resp resp = {
		.cqn = object->id,
		.cap_flags = HNS_ROCE_CQ_FLAG_RECORD_DB,
	};
	struct hns_roce_ib_create_cq req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	standin_doorbell_record(object, req.db_addr);
	return standin_reply(object, udata, &resp);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct hns_roce_ib_create_qp_resp resp = {
		.cap_flags = HNS_ROCE_QP_CAP_RQ_RECORD_DB |
			     HNS_ROCE_QP_CAP_SQ_RECORD_DB,
	};
	struct hns_roce_ib_create_qp req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	standin_doorbell_record(object, req.db_addr);
	standin_doorbell_record(object, req.sdb_addr);
	return standin_reply(object, udata, &resp);
}

static int srq(struct standin_object *object, struct ib_udata *udata,
	       struct ib_srq_attr *attr)
{
	struct hns_roce_ib_create_srq req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	standin_doorbell_record(object, req.db_addr);
	return standin_reply_id(object, udata);
}

/* DLID 0 gets no MAC address, as from an old kernel. */
static int ah(struct standin_object *object, struct ib_udata *udata,
	      struct rdma_ah_attr *attr)
{
	struct hns_roce_ib_create_ah_resp resp = {
		.dmac[5] = rdma_ah_get_dlid(attr),
	};

	return standin_reply(object, udata, &resp);
}

const struct standin_personality standin_hns[] = {
	{ "hns", RDMA_DRIVER_HNS, 1, .pci_vendor = 0x19e5, .pci_device = 0xa228,
	  .hw_version = 0x130, .context = context, .pd = standin_reply_id,
	  .cq = cq, .qp = qp, .srq = srq, .ah = ah },
	{},
};
