// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Moving a context onto another process's kernel context.
 */
#define _GNU_SOURCE
#include <config.h>

#include <errno.h>
#include <sys/mman.h>

#include <infiniband/cmd_ioctl.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include "mlx5.h"

/* All else that the kernel tells a context is the same for the whole device. */
static int check_compatible(struct mlx5_context *ctx)
{
	DECLARE_COMMAND_BUFFER_LINK(driver, UVERBS_OBJECT_DEVICE,
				    UVERBS_METHOD_QUERY_CONTEXT, 1, NULL);
	struct mlx5_ib_alloc_ucontext_resp resp = {};
	int ret;

	fill_attr_out_ptr(driver, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX, &resp);
	ret = ibv_cmd_query_context(&ctx->ibv_ctx.context, driver);
	if (ret)
		return ret;

	/* Static UARs would have two processes on one BlueFlame register */
	if (resp.tot_bfregs || resp.cqe_version != ctx->cqe_version)
		return EOPNOTSUPP;
	return 0;
}

/*
 * The program may have the clock's address from mlx5dv_query_device(), so the
 * new page takes the old one's place. That lets the old kernel context end. A
 * clock is the device's, so the old page will do if this fails.
 */
static void remap_clock(struct ibv_context *context, const void *clock,
			int command, int index)
{
	size_t size = to_mdev(context->device)->page_size;
	off_t offset = 0;
	void *page;

	if (!clock)
		return;
	set_command(command, &offset);
	set_index(index, &offset);
	page = mmap(NULL, size, PROT_READ, MAP_SHARED, context->cmd_fd,
		    offset * size);
	if (page != MAP_FAILED &&
	    mremap(page, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
		   (uintptr_t)clock & ~(size - 1)) == MAP_FAILED)
		munmap(page, size);
}

/* Each entry can still be unlinked, by the destroy of an inherited object. */
static void forget_entries(struct list_head *list)
{
	while (!list_empty(list))
		list_del_init(list->n.next);
}

/* A child cannot free these, since an inherited DEVX UAR may be one of them. */
static _Atomic(struct list_node *) parents_uars;

/*
 * The parent goes on using its QP numbers and huge pages, and after
 * ibv_fork_init() the child lacks its pages of doorbell records.
 */
static void forget_parents_pools(struct mlx5_context *ctx)
{
	forget_entries(&ctx->reserved_qpns.blk_list);
	forget_entries(&ctx->hugetlb_list);
	forget_entries(&ctx->dbr_available_pages);
	if (ctx->nc_uar) {
		ctx->nc_uar->uar_entry.next = atomic_load(&parents_uars);
		atomic_store(&parents_uars, &ctx->nc_uar->uar_entry);
	}
}

static int mlx5_join(struct ibv_context *context, int old_fd)
{
	struct mlx5_context *ctx = to_mctx(context);
	struct mlx5_bf *old_uar = ctx->nc_uar, *new_uar;
	int new_fd = context->cmd_fd;
	int ret = check_compatible(ctx);

	if (ret)
		return ret;
	mlx5_set_singleton_nc_uar(context);
	new_uar = ctx->nc_uar;
	ctx->nc_uar = old_uar;
	if (!new_uar)
		return errno;

	if (old_fd >= 0) {
		context->cmd_fd = old_fd;
		clean_dyn_uars(context);
		reserved_qpn_blks_free(ctx);
		context->cmd_fd = new_fd;
	} else {
		forget_parents_pools(ctx);
	}
	ctx->joins++;
	list_head_init(&ctx->dyn_uar_bf_list);
	list_head_init(&ctx->dyn_uar_db_list);
	list_head_init(&ctx->dyn_uar_qp_shared_list);
	list_head_init(&ctx->dyn_uar_qp_dedicated_list);
	ctx->qp_alloc_shared_uuars = 0;
	ctx->qp_alloc_dedicated_uuars = 0;
	ctx->nc_uar = new_uar;
	ctx->cq_uar_reg = new_uar->uar;

	remap_clock(context, ctx->hca_core_clock, MLX5_IB_MMAP_CORE_CLOCK, 0);
	remap_clock(context, ctx->clock_info_page, MLX5_IB_MMAP_CLOCK_INFO,
		    MLX5_IB_CLOCK_INFO_V1);
	return 0;
}

static const struct verbs_share_type mlx5_share_types[] = {
	{ .object = MLX5_IB_OBJECT_DEVX_OBJ,
	  .method = MLX5_IB_METHOD_DEVX_OBJ_DESTROY,
	  .handle_attr = MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE },
	{ .object = MLX5_IB_OBJECT_DEVX_UMEM,
	  .method = MLX5_IB_METHOD_DEVX_UMEM_DEREG,
	  .handle_attr = MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE },
	{ .object = MLX5_IB_OBJECT_UAR,
	  .method = MLX5_IB_METHOD_UAR_OBJ_DESTROY,
	  .handle_attr = MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE,
	  .last = true },
	{}
};

static const struct verbs_share_ops mlx5_share_ops = {
	.join = mlx5_join,
};

void mlx5_enable_sharing(struct mlx5_context *ctx)
{
	if (!(ctx->flags & MLX5_CTX_FLAGS_NO_KERN_DYN_UAR))
		verbs_enable_sharing(&ctx->ibv_ctx, &mlx5_share_ops);
	verbs_share_set_types(&ctx->ibv_ctx, mlx5_share_types);
}
