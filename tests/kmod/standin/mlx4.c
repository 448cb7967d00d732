// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* A ConnectX-3. */
#include "standin.h"
#include "kernel-headers/rdma/mlx4-abi.h"

#define CQE_SIZE 32
#define CQE_OWNER 0x80

static int device(struct ib_udata *udata)
{
	struct mlx4_uverbs_ex_query_device_resp resp = {
		.comp_mask = MLX4_IB_QUERY_DEV_RESP_MASK_CORE_CLOCK_OFFSET,
		.response_length = sizeof(resp),
	};

	return ib_copy_to_udata(udata, &resp, min(sizeof(resp), udata->outlen));
}

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct mlx4_ib_alloc_ucontext_resp resp = {
		.qp_tab_size = STANDIN_MAX_QUEUES,
		.bf_reg_size = 512,
		.bf_regs_per_page = 8,
		.cqe_size = CQE_SIZE,
	};

	/* mlx4_ib_mmap(): the UAR, BlueFlame and the clock. */
	standin_map_at(object, 0, STANDIN_DOORBELL);
	standin_map_at(object, 1, STANDIN_DOORBELL);
	standin_map_at(object, 3, STANDIN_DOORBELL | STANDIN_READ_ONLY);
	return standin_reply(object, udata, &resp);
}

/* It is the device that marks a new CQ's entries as its own. */
static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct mlx4_ib_create_cq req = {};
	u8 __user *buffer;
	u32 i;

	if (standin_request(udata, &req))
		return -EFAULT;
	standin_doorbell_record(object, req.db_addr);
	buffer = u64_to_user_ptr(req.buf_addr);
	for (i = 0; i <= entries; i++)
		if (put_user(CQE_OWNER, buffer + (i + 1) * CQE_SIZE - 1))
			return -EFAULT;
	return standin_reply_id(object, udata);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct mlx4_ib_create_qp req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	standin_doorbell_record(object, req.db_addr);
	if (cap->max_recv_wr)
		cap->max_recv_wr = roundup_pow_of_two(cap->max_recv_wr);
	return 0;
}

static int srq(struct standin_object *object, struct ib_udata *udata,
	       struct ib_srq_attr *attr)
{
	struct mlx4_ib_create_srq req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	standin_doorbell_record(object, req.db_addr);
	return standin_reply_id(object, udata);
}

const struct standin_personality standin_mlx4[] = {
	{ "mlx4", RDMA_DRIVER_MLX4, MLX4_IB_UVERBS_ABI_VERSION,
	  .context = context, .pd = standin_reply_id, .cq = cq, .qp = qp,
	  .srq = srq, .device = device },
	{},
};
