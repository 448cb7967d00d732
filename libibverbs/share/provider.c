// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * What providers call to enable sharing, and the import ops of those whose PDs
 * and MRs are no more than a handle.
 */
#include <errno.h>
#include <stdlib.h>

#include "internal.h"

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
	get_priv(pd->context)->provider_ops->dealloc_pd(pd);
}

static struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	const struct verbs_share_ops *ops = get_sharing(pd->context)->ops;
	struct verbs_mr *vmr = calloc(1, ops->mr_size);
	int ret;

	if (!vmr)
		return NULL;
	ret = ibv_cmd_query_mr(pd, vmr, handle);
	if (ret) {
		free(vmr);
		errno = ret;
		return NULL;
	}
	if (ops->init_mr)
		ops->init_mr(&vmr->ibv_mr);
	return &vmr->ibv_mr;
}

static void unimport_mr(struct ibv_mr *mr)
{
	mr->handle = VERBS_NO_HANDLE;
	get_priv(mr->context)->provider_ops->dereg_mr(verbs_get_mr(mr));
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
	if (ops->pd_size)
		verbs_set_ops(vctx, &import_ops);
}

void verbs_share_set_types(struct verbs_context *vctx,
			   const struct verbs_share_type *types)
{
	vctx->priv->sharing->types = types;
}
