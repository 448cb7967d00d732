// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Moving a context onto another process's kernel context.
 */
#include <errno.h>
#include <sys/mman.h>

#include <infiniband/sharing.h>

#include "main.h"
#include "verbs.h"

/* Only the reply to a PD's allocation tells where the doorbell page is. */
static int map_doorbell(struct bnxt_re_context *cntx, int old_fd)
{
	struct ibv_context *context = &cntx->ibvctx.context;
	void *page = cntx->udpi.dbpage;
	struct ubnxt_re_pd_resp resp = {};
	struct ibv_pd scratch = {};
	struct ibv_alloc_pd cmd;
	int ret;

	ret = ibv_cmd_alloc_pd(context, &scratch, &cmd, sizeof(cmd),
			       &resp.ibv_resp, sizeof(resp));
	if (ret)
		return ret;
	ret = verbs_share_remap(context, old_fd, &page, cntx->rdev->pg_size,
				PROT_WRITE, resp.dbr);
	ibv_cmd_dealloc_pd(&scratch);
	if (ret)
		return ret;

	cntx->udpi.dbpage = page;
	cntx->udpi.dpindx = resp.dpi;
	return 0;
}

static void drop_page(struct bnxt_re_context *cntx, void *page, int old_fd)
{
	if (page && page != MAP_FAILED && old_fd >= 0)
		munmap(page, cntx->rdev->pg_size);
}

static int bnxt_re_join(struct ibv_context *context, int old_fd)
{
	struct bnxt_re_context *cntx = to_bnxt_re_context(context);
	int ret = map_doorbell(cntx, old_fd);

	if (ret)
		return ret;

	/* Each process would hand out the same push buffers */
	drop_page(cntx, cntx->udpi.wcdbpg, old_fd);
	cntx->udpi.wcdbpg = NULL;
	cntx->udpi.wcdpi = 0;

	/* An AH's id comes back in one word of it, under a lock of the creator's */
	drop_page(cntx, cntx->shpg, old_fd);
	cntx->shpg = NULL;
	return 0;
}

const struct verbs_share_ops bnxt_re_share_ops = {
	.pd_size = sizeof(struct bnxt_re_pd),
	.mr_size = sizeof(struct bnxt_re_mr),
	.join = bnxt_re_join,
};
