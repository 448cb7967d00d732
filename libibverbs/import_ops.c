// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The import ops of providers whose PDs and MRs are no more than a handle.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "share.h"

/* The last core attribute id, which no method has */
#define UNKNOWN_ATTR (UVERBS_ID_DRIVER_NS - 1)

/*
 * There is no command to query a PD. But the kernel takes attributes in order,
 * so it looks the handle up before it refuses an attribute that it does not
 * know, and the method never runs.
 */
int verbs_probe_pd(struct ibv_context *context, uint32_t handle)
{
	DECLARE_COMMAND_BUFFER(cmdb, UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR,
			       2);
	int ret;

	fill_attr_in_obj(cmdb, UVERBS_ATTR_ADVISE_MR_PD_HANDLE, handle);
	fill_attr_in_uint32(cmdb, UNKNOWN_ATTR, 0);
	ret = execute_ioctl(context, cmdb);
	if (ret == EPROTONOSUPPORT)
		return 0;
	return ret == EINVAL ? ENOENT : ret;
}

static struct ibv_pd *import_pd(struct ibv_context *context, uint32_t handle)
{
	const struct verbs_share_ops *ops = get_sharing(context)->ops;
	int ret = verbs_probe_pd(context, handle);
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

/* verbs_share_dealloc_pd() keeps this from the kernel. */
static void unimport_pd(struct ibv_pd *pd)
{
	get_objects(pd->context)->provider_ops->dealloc_pd(pd);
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
	free(verbs_get_mr(mr));
}

static void watch(struct verbs_object *object, enum verbs_object_change change)
{
	if (object->kind == VERBS_OBJECT_PD ||
	    object->kind == VERBS_OBJECT_IMPORTED_PD)
		verbs_share_watch_pd(object, change);
	else
		verbs_ledger_watch(object, change);
}

void verbs_enable_sharing(struct verbs_context *vctx,
			  const struct verbs_share_ops *ops)
{
	struct verbs_sharing *sharing;

	/* Another process's fd takes ioctl() only */
	if (!vctx->priv->use_ioctl_write)
		return;
	sharing = malloc(sizeof(*sharing));
	if (!sharing)
		return;

	*sharing = (struct verbs_sharing){
		.ops = ops,
		.context = &vctx->context,
		.generation = verbs_share_generation,
		.forks = verbs_share_forks,
	};
	list_head_init(&sharing->companions);
	list_node_init(&sharing->companion_entry);
	vctx->priv->sharing = sharing;
	vctx->priv->objects->watch = watch;
	if (!ops->pd_size)
		return;
	vctx->priv->ops.import_mr = import_mr;
	vctx->priv->ops.import_pd = import_pd;
	vctx->priv->ops.unimport_mr = unimport_mr;
	vctx->priv->ops.unimport_pd = unimport_pd;
}

/* The provider has destroyed its own objects by now. */
void verbs_disable_sharing(struct ibv_context *context)
{
	struct verbs_sharing *sharing = get_sharing(context);

	if (!sharing)
		return;
	pthread_mutex_lock(&verbs_share_lock);
	list_del(&sharing->companion_entry);
	if (sharing->share) {
		if (sharing->share->slot)
			verbs_ledger_leave(sharing->share);
		verbs_share_close(sharing->share);
	}
	pthread_mutex_unlock(&verbs_share_lock);
	free(sharing);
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
