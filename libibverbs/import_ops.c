// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The import ops of providers whose PDs and MRs are no more than a handle.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "share.h"

static struct ibv_pd *import_pd(struct ibv_context *context, uint32_t handle)
{
	const struct verbs_share_ops *ops = get_sharing(context)->ops;
	int ret = verbs_check_pd(context, handle);
	struct ibv_pd *pd;

	if (ret) {
		errno = ret;
		return NULL;
	}
	pd = calloc(1, ops->pd_size);
	if (!pd)
		return NULL;
	pd->context = context;
	pd->handle = handle;
	if (ops->init_pd)
		ops->init_pd(pd);
	return pd;
}

static void unimport_pd(struct ibv_pd *pd)
{
	pd->handle = VERBS_NO_HANDLE;
	get_objects(pd->context)->provider_ops.dealloc_pd(pd);
}

static struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct verbs_mr *vmr = calloc(1, get_sharing(pd->context)->ops->mr_size);
	int ret;

	if (!vmr)
		return NULL;
	ret = ibv_cmd_query_mr(pd, vmr, handle);
	if (ret) {
		free(vmr);
		errno = ret;
		return NULL;
	}
	return &vmr->ibv_mr;
}

static void unimport_mr(struct ibv_mr *mr)
{
	mr->handle = VERBS_NO_HANDLE;
	get_objects(mr->context)->provider_ops.dereg_mr(verbs_get_mr(mr));
}

static const struct verbs_context_ops import_ops = {
	.import_mr = import_mr,
	.import_pd = import_pd,
	.unimport_mr = unimport_mr,
	.unimport_pd = unimport_pd,
};

void verbs_enable_sharing(struct verbs_context *vctx,
			  const struct verbs_share_ops *ops)
{
	/* Another process's fd takes ioctl() only */
	if (!vctx->priv->use_ioctl_write)
		return;
	vctx->priv->sharing->ops = ops;
	vctx->priv->sharing->origin = verbs_origin();
	if (ops->pd_size)
		verbs_set_ops(vctx, &import_ops);
}

int verbs_share_remap(struct ibv_context *context, int old_fd, void **mapping,
		      size_t length, int prot, off_t offset)
{
	void *new = mmap(NULL, length, prot, MAP_SHARED, context->cmd_fd, offset);

	if (new == MAP_FAILED)
		return errno;
	if (*mapping && old_fd >= 0)
		munmap(*mapping, length);
	*mapping = new;
	return 0;
}
