// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Moving a context onto another process's kernel context.
 */
#include <errno.h>
#include <sys/mman.h>

#include <infiniband/sharing.h>

#include "erdma.h"
#include "erdma_hw.h"

static int erdma_join(struct ibv_context *context, int old_fd)
{
	struct erdma_context *ctx = to_ectx(context);
	void **doorbells[ERDMA_NUM_DOORBELLS] = { &ctx->sdb, &ctx->rdb, &ctx->cdb };
	struct db_arena *arena = verbs_arena_create(context);
	void *pages[ERDMA_NUM_DOORBELLS] = {};
	int ret = arena ? 0 : errno;
	int i;

	for (i = 0; i < ERDMA_NUM_DOORBELLS && !ret; i++)
		ret = verbs_share_remap(context, old_fd, &pages[i],
					ERDMA_PAGE_SIZE, PROT_WRITE,
					ctx->db_keys[i]);
	if (ret) {
		for (i = 0; pages[i]; i++)
			munmap(pages[i], ERDMA_PAGE_SIZE);
		verbs_arena_destroy(arena, false);
		return ret;
	}

	for (i = 0; i < ERDMA_NUM_DOORBELLS; i++) {
		if (old_fd >= 0)
			munmap(*doorbells[i], ERDMA_PAGE_SIZE);
		*doorbells[i] = pages[i];
	}
	/* Any page that is listed is the parent's, and pinned for the parent */
	list_head_init(&ctx->dbrecord_pages_list);
	verbs_arena_destroy(ctx->db_arena, old_fd < 0);
	ctx->db_arena = arena;
	return 0;
}

static const struct verbs_share_ops erdma_share_ops = {
	.pd_size = sizeof(struct ibv_pd),
	.mr_size = sizeof(struct verbs_mr),
	.join = erdma_join,
	.keyed_by_address = true,
};

/*
 * Linux 6.1 gives some contexts only a part of a send doorbell page, and tells
 * no other process which part. Such a context takes no part in sharing.
 */
void erdma_enable_sharing(struct erdma_context *ctx)
{
	if (VERBS_CAN_SHARE_DOORBELLS && ctx->sdb_type != ERDMA_SDB_ENTRY)
		verbs_enable_sharing(&ctx->ibv_ctx, &erdma_share_ops);
}
