// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Moving a context onto another process's kernel context.
 */
#include <config.h>

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "mlx4.h"

#define CLOCK_PAGE 3

static void init_imported_pd(struct ibv_pd *pd)
{
	to_mpd(pd)->imported = true;
}

/* A clock is the device's, so the old mapping will do if this fails. */
static void remap_clock(struct mlx4_context *ctx, int old_fd, size_t size)
{
	size_t within = ctx->core_clock.offset & (size - 1);
	void *page = ctx->hca_core_clock - within;

	verbs_share_remap(&ctx->ibv_ctx.context, old_fd, &page, size, PROT_READ,
			  CLOCK_PAGE * size);
	ctx->hca_core_clock = page + within;
}

static int mlx4_join(struct ibv_context *context, int old_fd)
{
	size_t size = to_mdev(context->device)->page_size;
	struct db_arena *arena = verbs_arena_create(context);
	struct mlx4_context *ctx = to_mctx(context);
	int ret;

	if (!arena)
		return errno;
	ret = verbs_share_remap(context, old_fd, &ctx->uar, size, PROT_WRITE,
				ctx->uar_mmap_offset);
	if (ret) {
		verbs_arena_destroy(arena, false);
		return ret;
	}

	/* Any page that is listed is the parent's, and pinned for the parent */
	memset(ctx->db_list, 0, sizeof(ctx->db_list));
	verbs_arena_destroy(ctx->db_arena, old_fd < 0);
	ctx->db_arena = arena;

	/* The context has one BlueFlame register, under a lock of the creator's */
	if (ctx->bf_page && old_fd >= 0)
		munmap(ctx->bf_page, size);
	ctx->bf_page = NULL;
	ctx->bf_buf_size = 0;

	if (ctx->hca_core_clock)
		remap_clock(ctx, old_fd, size);
	return 0;
}

const struct verbs_share_ops mlx4_share_ops = {
	.pd_size = sizeof(struct mlx4_pd),
	.mr_size = sizeof(struct verbs_mr),
	.init_pd = init_imported_pd,
	.join = mlx4_join,
	.keyed_by_address = true,
};
