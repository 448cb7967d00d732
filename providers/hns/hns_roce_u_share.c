// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Moving a context onto another process's kernel context.
 */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "hns_roce_u.h"

static void init_imported_pd(struct ibv_pd *ibv_pd)
{
	struct hns_roce_pd *pd = to_hr_pd(ibv_pd);

	atomic_init(&pd->refcount, 1);
	pd->imported = true;
}

static int hns_roce_join(struct ibv_context *context, int old_fd)
{
	struct hns_roce_context *ctx = to_hr_ctx(context);
	struct db_arena *arena = verbs_arena_create(context);
	int ret;

	if (!arena)
		return errno;
	ret = verbs_share_remap(context, old_fd, &ctx->uar,
				to_hr_dev(context->device)->page_size,
				PROT_READ | PROT_WRITE, 0);
	if (ret) {
		verbs_arena_destroy(arena, false);
		return ret;
	}

	/* Any page that is listed is the parent's, and pinned for the parent */
	memset(ctx->db_list, 0, sizeof(ctx->db_list));
	verbs_arena_destroy(ctx->db_arena, old_fd < 0);
	ctx->db_arena = arena;
	return 0;
}

const struct verbs_share_ops hns_roce_share_ops = {
	.pd_size = sizeof(struct hns_roce_pd),
	.mr_size = sizeof(struct verbs_mr),
	.init_pd = init_imported_pd,
	.join = hns_roce_join,
	.keyed_by_address = true,
};
