// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* A ConnectX-5: the only device that can be asked about a context or a PD. */
#include "standin.h"
#include "kernel-headers/rdma/mlx5_user_ioctl_verbs.h"
#include "kernel-headers/rdma/mlx5_user_ioctl_cmds.h"
#include "kernel-headers/rdma/mlx5-abi.h"

/* No static UARs, or the provider would refuse to import the context. */
static const struct mlx5_ib_alloc_ucontext_resp context_resp = {
	.response_length = sizeof(context_resp),
	.qp_tab_size = STANDIN_MAX_QUEUES,
	.bf_reg_size = 512,
	.cache_line_size = 64,
	.max_sq_desc_sz = 1024,
	.max_rq_desc_sz = 512,
	.max_send_wqebb = STANDIN_MAX_WR,
	.max_recv_wr = STANDIN_MAX_WR,
	.max_srq_recv_wr = STANDIN_MAX_WR,
	.num_ports = 1,
	.cqe_version = 1,
	.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
	.log_uar_size = PAGE_SHIFT,
	.num_uars_per_page = 1,
	.comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET,
	.clock_info_versions = BIT(MLX5_IB_CLOCK_INFO_V1),
};

static int context(struct standin_object *object, struct ib_udata *udata)
{
	/* mlx5_ib_mmap() takes the command from the second byte of the offset. */
	standin_map_at(object, MLX5_IB_MMAP_CORE_CLOCK << 8,
		       STANDIN_DOORBELL | STANDIN_READ_ONLY);
	standin_map_at(object, MLX5_IB_MMAP_CLOCK_INFO << 8,
		       STANDIN_MEMORY | STANDIN_READ_ONLY);
	return standin_reply(object, udata, &context_resp);
}

/*
 * create_cq_user() and _create_user_qp() give firmware the caller's UAR number
 * with the context's uid, and firmware refuses a UAR of another context.
 */
static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct mlx5_ib_create_cq req = {};

	return standin_request(udata, &req) ?:
	       standin_use(object, req.uar_page_index) ?:
	       standin_reply_id(object, udata);
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct mlx5_ib_create_qp req = {};

	if (standin_request(udata, &req))
		return -EFAULT;
	return req.flags & MLX5_QP_FLAG_UAR_PAGE_INDEX ?
		       standin_use(object, req.bfreg_index) : 0;
}

static int query_ucontext(struct ib_ucontext *ucontext,
			  struct uverbs_attr_bundle *attrs)
{
	return uverbs_copy_to_struct_or_zero(attrs,
					     MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX,
					     &context_resp, sizeof(context_resp));
}

ADD_UVERBS_ATTRIBUTES_SIMPLE(query_context_attrs, UVERBS_OBJECT_DEVICE,
	UVERBS_METHOD_QUERY_CONTEXT,
	STANDIN_OUT(MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX));

static int
UVERBS_HANDLER(MLX5_IB_METHOD_PD_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_pd *pd = uverbs_attr_get_obj(attrs, MLX5_IB_ATTR_QUERY_PD_HANDLE);

	return standin_out(attrs, MLX5_IB_ATTR_QUERY_PD_RESP_PDN, u32,
			   container_of(pd, struct standin_pd, ib)->object.id);
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_PD_QUERY,
	UVERBS_ATTR_IDR(MLX5_IB_ATTR_QUERY_PD_HANDLE, UVERBS_OBJECT_PD,
			UVERBS_ACCESS_READ, UA_MANDATORY),
	STANDIN_OUT(MLX5_IB_ATTR_QUERY_PD_RESP_PDN));
ADD_UVERBS_METHODS(pd_methods, UVERBS_OBJECT_PD,
		   &UVERBS_METHOD(MLX5_IB_METHOD_PD_QUERY));

/* Steering memory only, which is an address that the host never maps. */
static struct ib_dm *alloc_dm(struct ib_device *device,
			      struct ib_ucontext *ucontext,
			      struct ib_dm_alloc_attr *attr,
			      struct uverbs_attr_bundle *attrs)
{
	static atomic64_t address;
	int ret = standin_out(attrs, MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET,
			      u64, atomic64_add_return(SZ_1G, &address));

	return ret ? ERR_PTR(ret) : standin_alloc_dm(attrs);
}

ADD_UVERBS_ATTRIBUTES_SIMPLE(dm_attrs, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC,
	STANDIN_IN(MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE),
	STANDIN_OUT(MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET));

static const struct uapi_definition methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &query_context_attrs),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_PD, &pd_methods),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &dm_attrs),
	UAPI_DEF_CHAIN(standin_devx_methods),
	{},
};

static const struct ib_device_ops ops = {
	.alloc_dm = alloc_dm,
	.query_ucontext = query_ucontext,
};

/*
 * mlx5_ib_dealloc_pd(), devx_umem_cleanup() and devx_obj_cleanup() return what
 * mlx5_cmd_exec() makes of firmware's "in use", BAD_RES_STATE: EINVAL.
 */
#define MLX5(name, is_ethernet)                                                \
	{ name, RDMA_DRIVER_MLX5, MLX5_IB_UVERBS_ABI_VERSION,                  \
	  .ethernet = is_ethernet, .ops = &ops, .methods = methods,            \
	  .context = context, .pd = standin_reply_id, .cq = cq, .qp = qp,      \
	  .srq = standin_srq_id, .in_use_error = EINVAL }

const struct standin_personality standin_mlx5[] = {
	MLX5("mlx5", false),
	/* Software steering and kernel AHs are for Ethernet only. */
	MLX5("mlx5-ethernet", true),
	{},
};
