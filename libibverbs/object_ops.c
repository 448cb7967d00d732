// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Keeps a record of each object that goes through struct verbs_context_ops.
 *
 * Many verbs are inlines that call the provider through the context, so this
 * is the one place that sees them all, whenever the program was compiled. The
 * data path is not touched.
 */
#include <config.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <ccan/array_size.h>

#include "objects.h"

#define DISASSOCIATION_MS 5000

static const struct verbs_context_ops *provider(struct ibv_context *context)
{
	return get_objects(context)->provider_ops;
}

/*
 * The body of a create: call the provider's op, and record the result as an
 * object of that kind. handle is an expression in the result, "new".
 */
#define CREATE(record, kind, handle, call)                                     \
	({                                                                     \
		struct verbs_object *object = (record);                        \
		typeof(call) new = object ? (call) : NULL;                     \
		if (object)                                                    \
			verbs_object_commit(object, new, VERBS_OBJECT_##kind,  \
					    new ? (handle) : 0);               \
		new;                                                           \
	})

static struct verbs_object *on_context(struct ibv_context *context)
{
	return verbs_object_prepare(context, NULL, 0);
}

static struct verbs_object *on_both(struct verbs_parent first,
				    struct verbs_parent second)
{
	struct verbs_parent parents[] = { first, second };

	return verbs_object_prepare(first.context, parents,
				    ARRAY_SIZE(parents));
}

/*
 * Once a device is disassociated the kernel lets objects be destroyed in any
 * order, but providers still reach a QP's CQs, SRQ and PD while destroying it.
 * While the device is there, the kernel knows best.
 */
static inline int begin_destroy(struct verbs_object *object,
				bool by_command_layer)
{
	if (!object)
		return 0;
	if (object->users && verbs_context_gone(object->context)) {
		verbs_object_put(object);
		errno = EBUSY;
		return EBUSY;
	}
	object->in_destroy_verb = true;
	if (!by_command_layer)
		verbs_object_notify(object, VERBS_OBJECT_DESTROYING);
	return 0;
}

static inline int end_destroy(struct verbs_object *object,
			      bool by_command_layer, int ret)
{
	if (!object)
		return ret;
	object->in_destroy_verb = !ret;
	if (!ret)
		verbs_object_forget(object);
	else if (!by_command_layer)
		verbs_object_notify(object, VERBS_OBJECT_SURVIVED);
	verbs_object_put(object);
	return ret;
}

#define DESTROY(context, ptr, by_command_layer, call)                          \
	({                                                                     \
		struct verbs_object *object = verbs_object_get(context, ptr);  \
		begin_destroy(object, by_command_layer) ?:                     \
			end_destroy(object, by_command_layer, call);           \
	})

#define DESTROY_OP(op, ptr, by_command_layer)                                  \
	DESTROY((ptr)->context, ptr, by_command_layer,                         \
		provider((ptr)->context)->op(ptr))

static struct verbs_object *dropping(struct ibv_context *context, void *ptr)
{
	struct verbs_object *object = verbs_object_get(context, ptr);

	if (object)
		verbs_object_notify(object, VERBS_OBJECT_DROPPED);
	return object;
}

static void unimport_dm(struct ibv_dm *dm)
{
	struct verbs_object *object = dropping(dm->context, dm);

	provider(dm->context)->unimport_dm(dm);
	end_destroy(object, true, 0);
}

static void unimport_mr(struct ibv_mr *mr)
{
	struct verbs_object *object = dropping(mr->context, mr);

	provider(mr->context)->unimport_mr(mr);
	end_destroy(object, true, 0);
}

static void unimport_pd(struct ibv_pd *pd)
{
	struct verbs_object *object = dropping(pd->context, pd);

	provider(pd->context)->unimport_pd(pd);
	end_destroy(object, true, 0);
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	return DESTROY_OP(close_xrcd, xrcd, false);
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return DESTROY_OP(dealloc_mw, mw, false);
}

static int dealloc_pd(struct ibv_pd *pd)
{
	return DESTROY_OP(dealloc_pd, pd, true);
}

static int dealloc_td(struct ibv_td *td)
{
	return DESTROY_OP(dealloc_td, td, false);
}

static int destroy_counters(struct ibv_counters *counters)
{
	return DESTROY_OP(destroy_counters, counters, false);
}

static int destroy_cq(struct ibv_cq *cq)
{
	return DESTROY_OP(destroy_cq, cq, true);
}

static int destroy_flow(struct ibv_flow *flow)
{
	return DESTROY_OP(destroy_flow, flow, false);
}

static int destroy_flow_action(struct ibv_flow_action *action)
{
	return DESTROY_OP(destroy_flow_action, action, false);
}

static int destroy_rwq_ind_table(struct ibv_rwq_ind_table *table)
{
	return DESTROY_OP(destroy_rwq_ind_table, table, false);
}

static int destroy_srq(struct ibv_srq *srq)
{
	return DESTROY_OP(destroy_srq, srq, true);
}

static int destroy_wq(struct ibv_wq *wq)
{
	return DESTROY_OP(destroy_wq, wq, true);
}

static int free_dm(struct ibv_dm *dm)
{
	return DESTROY_OP(free_dm, dm, false);
}

static int dereg_mr(struct verbs_mr *vmr)
{
	struct ibv_context *context = vmr->ibv_mr.context;

	return DESTROY(context, vmr, false, provider(context)->dereg_mr(vmr));
}

/*
 * While a disassociation is under way, a multicast detach gets EIO, which may
 * pass for success, and the QP stays busy until the kernel reaches it.
 */
static int destroy_qp_patiently(struct verbs_object *object, struct ibv_qp *qp)
{
	struct ibv_context *context = qp->context;
	unsigned int waited = 0;
	int ret;

	while ((ret = provider(context)->destroy_qp(qp)) == EBUSY && object &&
	       verbs_context_gone(context) && waited++ < DISASSOCIATION_MS)
		usleep(1000);
	return ret;
}

static int destroy_qp(struct ibv_qp *qp)
{
	return DESTROY(qp->context, qp, true, destroy_qp_patiently(object, qp));
}

/* An AH that the kernel does not know of has no record, but needs a context. */
static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *ah = provider(pd->context)->create_ah(pd, attr);

	if (ah)
		verbs_context_get(pd->context);
	return ah;
}

static int destroy_ah(struct ibv_ah *ah)
{
	struct ibv_context *context = ah->context;
	int ret = DESTROY(context, ah, true, provider(context)->destroy_ah(ah));

	if (!ret)
		verbs_context_put(context);
	return ret;
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	return CREATE(on_context(context), PD, new->handle,
		      provider(context)->alloc_pd(context));
}

static struct ibv_pd *import_pd(struct ibv_context *context, uint32_t handle)
{
	return CREATE(on_context(context), IMPORTED_PD, handle,
		      provider(context)->import_pd(context, handle));
}

static struct ibv_td *alloc_td(struct ibv_context *context,
			       struct ibv_td_init_attr *attr)
{
	return CREATE(on_context(context), LOCAL, 0,
		      provider(context)->alloc_td(context, attr));
}

static struct ibv_pd *
alloc_parent_domain(struct ibv_context *context,
		    struct ibv_parent_domain_init_attr *attr)
{
	struct verbs_parent parents[] = { VERBS_PARENT(attr->pd),
					  VERBS_PARENT(attr->td) };

	return CREATE(verbs_object_prepare(context, parents, 2), LOCAL, 0,
		      provider(context)->alloc_parent_domain(context, attr));
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			     uint64_t iova, int access)
{
	return CREATE(verbs_prepare_on_pd(pd), KERNEL, new->handle,
		      provider(pd->context)->reg_mr(pd, addr, length, iova,
						    access));
}

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
				    size_t length, uint64_t iova, int fd,
				    int access)
{
	return CREATE(verbs_prepare_on_pd(pd), KERNEL, new->handle,
		      provider(pd->context)->reg_dmabuf_mr(pd, offset, length,
							   iova, fd, access));
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm,
				uint64_t offset, size_t length,
				unsigned int access)
{
	return CREATE(on_both(VERBS_PARENT(pd), VERBS_PARENT(dm)), KERNEL,
		      new->handle,
		      provider(pd->context)->reg_dm_mr(pd, dm, offset, length,
						       access));
}

static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
	return CREATE(on_context(pd->context), LOCAL, 0,
		      provider(pd->context)->alloc_null_mr(pd));
}

static struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	return CREATE(on_context(pd->context), IMPORTED, handle,
		      provider(pd->context)->import_mr(pd, handle));
}

static int rereg_mr(struct verbs_mr *vmr, int flags, struct ibv_pd *pd,
		    void *addr, size_t length, int access)
{
	struct ibv_context *context = vmr->ibv_mr.context;
	struct verbs_object *moved, *object;
	struct verbs_parent parent = {};
	int ret;

	if (flags & IBV_REREG_MR_CHANGE_PD)
		parent = VERBS_PARENT(pd);
	moved = verbs_object_prepare(context, &parent, 1);
	if (!moved)
		return errno;

	ret = provider(context)->rereg_mr(vmr, flags, pd, addr, length, access);
	/* The record stays where it is, even if the PD is another context's */
	vmr->ibv_mr.context = context;
	object = !ret && parent.object ? verbs_object_get(context, vmr) : NULL;
	if (object) {
		verbs_object_swap_parent(object, moved);
		verbs_object_put(object);
	}
	verbs_object_commit(moved, NULL, VERBS_OBJECT_LOCAL, 0);
	return ret;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return CREATE(verbs_prepare_on_pd(pd), KERNEL, new->handle,
		      provider(pd->context)->alloc_mw(pd, type));
}

static struct ibv_dm *alloc_dm(struct ibv_context *context,
			       struct ibv_alloc_dm_attr *attr)
{
	return CREATE(on_context(context), KERNEL,
		      container_of(new, struct verbs_dm, dm)->handle,
		      provider(context)->alloc_dm(context, attr));
}

static struct ibv_dm *import_dm(struct ibv_context *context, uint32_t handle)
{
	return CREATE(on_context(context), IMPORTED, handle,
		      provider(context)->import_dm(context, handle));
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context,
				  struct ibv_xrcd_init_attr *attr)
{
	return CREATE(on_context(context), KERNEL,
		      container_of(new, struct verbs_xrcd, xrcd)->handle,
		      provider(context)->open_xrcd(context, attr));
}

static struct ibv_qp *open_qp(struct ibv_context *context,
			      struct ibv_qp_open_attr *attr)
{
	struct verbs_parent xrcd = {};

	if (attr->comp_mask & IBV_QP_OPEN_ATTR_XRCD)
		xrcd = VERBS_PARENT(attr->xrcd);
	return CREATE(verbs_object_prepare(context, &xrcd, 1), KERNEL,
		      new->handle, provider(context)->open_qp(context, attr));
}

static struct ibv_counters *create_counters(struct ibv_context *context,
					    struct ibv_counters_init_attr *attr)
{
	return CREATE(on_context(context), KERNEL,
		      container_of(new, struct verbs_counters, counters)->handle,
		      provider(context)->create_counters(context, attr));
}

static struct ibv_flow_action *
create_flow_action_esp(struct ibv_context *context,
		       struct ibv_flow_action_esp_attr *attr)
{
	return CREATE(on_context(context), KERNEL,
		      container_of(new, struct verbs_flow_action, action)->handle,
		      provider(context)->create_flow_action_esp(context, attr));
}

static struct verbs_object *prepare_flow(struct ibv_qp *qp,
					 const struct ibv_flow_attr *attr)
{
	struct verbs_parent parents[UINT8_MAX + 1] = { VERBS_PARENT(qp) };
	const struct ibv_flow_spec *spec = (const void *)(attr + 1);
	unsigned int i, count = 1;

	/* The command is the one to refuse a malformed list */
	for (i = 0; i < attr->num_of_specs && spec->hdr.size <= sizeof(*spec); i++) {
		if (spec->hdr.type == IBV_FLOW_SPEC_ACTION_HANDLE)
			parents[count++] = VERBS_PARENT(spec->handle.action);
		else if (spec->hdr.type == IBV_FLOW_SPEC_ACTION_COUNT)
			parents[count++] = VERBS_PARENT(spec->flow_count.counters);
		spec = (const void *)spec + spec->hdr.size;
	}
	return verbs_object_prepare(qp->context, parents, count);
}

static struct ibv_flow *create_flow(struct ibv_qp *qp,
				    struct ibv_flow_attr *attr)
{
	return CREATE(prepare_flow(qp, attr), KERNEL, new->handle,
		      provider(qp->context)->create_flow(qp, attr));
}

static struct verbs_object *
prepare_table(struct ibv_context *context,
	      const struct ibv_rwq_ind_table_init_attr *attr)
{
	struct verbs_parent *parents;
	struct verbs_object *object;
	unsigned int i, count;

	/* The command could not hold more */
	if (attr->log_ind_tbl_size > 16) {
		errno = EINVAL;
		return NULL;
	}
	count = attr->ind_tbl ? 1 << attr->log_ind_tbl_size : 0;
	parents = calloc(count + 1, sizeof(*parents));
	if (!parents)
		return NULL;
	for (i = 0; i < count; i++)
		parents[i] = VERBS_PARENT(attr->ind_tbl[i]);
	object = verbs_object_prepare(context, parents, count);
	free(parents);
	return object;
}

static struct ibv_rwq_ind_table *
create_rwq_ind_table(struct ibv_context *context,
		     struct ibv_rwq_ind_table_init_attr *attr)
{
	return CREATE(prepare_table(context, attr), KERNEL, new->ind_tbl_handle,
		      provider(context)->create_rwq_ind_table(context, attr));
}

#if IBVERBS_PABI_VERSION >= 65
static int dealloc_dmah(struct ibv_dmah *dmah)
{
	return DESTROY_OP(dealloc_dmah, dmah, false);
}

static int destroy_comp_cntr(struct ibv_comp_cntr *counter)
{
	return DESTROY_OP(destroy_comp_cntr, counter, false);
}

static struct ibv_dmah *alloc_dmah(struct ibv_context *context,
				   struct ibv_dmah_init_attr *attr)
{
	return CREATE(on_context(context), KERNEL, verbs_get_dmah(new)->handle,
		      provider(context)->alloc_dmah(context, attr));
}

static struct ibv_mr *reg_mr_ex(struct ibv_pd *pd,
				struct ibv_mr_init_attr *attr)
{
	struct verbs_parent dmah = {};

	if (attr->comp_mask & IBV_REG_MR_MASK_DMAH)
		dmah = VERBS_PARENT(attr->dmah);
	return CREATE(on_both(VERBS_PARENT(pd), dmah), KERNEL, new->handle,
		      provider(pd->context)->reg_mr_ex(pd, attr));
}

static struct ibv_comp_cntr *
create_comp_cntr(struct ibv_context *context,
		 struct ibv_comp_cntr_init_attr *attr)
{
	return CREATE(on_context(context), KERNEL, new->handle,
		      provider(context)->create_comp_cntr(context, attr));
}

static int qp_attach_comp_cntr(struct ibv_qp *qp, struct ibv_comp_cntr *counter,
			       struct ibv_qp_attach_comp_cntr_attr *attr)
{
	if (!verbs_same_kernel_context(qp->context, counter->context))
		return EINVAL;
	return provider(qp->context)->qp_attach_comp_cntr(qp, counter, attr);
}
#endif

static const struct verbs_context_ops tracking_ops = {
	.alloc_dm = alloc_dm,
	.alloc_mw = alloc_mw,
	.alloc_null_mr = alloc_null_mr,
	.alloc_parent_domain = alloc_parent_domain,
	.alloc_pd = alloc_pd,
	.alloc_td = alloc_td,
	.close_xrcd = close_xrcd,
	.create_ah = create_ah,
	.create_counters = create_counters,
	.create_flow = create_flow,
	.create_flow_action_esp = create_flow_action_esp,
	.create_rwq_ind_table = create_rwq_ind_table,
	.dealloc_mw = dealloc_mw,
	.dealloc_pd = dealloc_pd,
	.dealloc_td = dealloc_td,
	.dereg_mr = dereg_mr,
	.destroy_ah = destroy_ah,
	.destroy_counters = destroy_counters,
	.destroy_cq = destroy_cq,
	.destroy_flow = destroy_flow,
	.destroy_flow_action = destroy_flow_action,
	.destroy_qp = destroy_qp,
	.destroy_rwq_ind_table = destroy_rwq_ind_table,
	.destroy_srq = destroy_srq,
	.destroy_wq = destroy_wq,
	.free_dm = free_dm,
	.import_dm = import_dm,
	.import_mr = import_mr,
	.import_pd = import_pd,
	.open_qp = open_qp,
	.open_xrcd = open_xrcd,
	.reg_dm_mr = reg_dm_mr,
	.reg_dmabuf_mr = reg_dmabuf_mr,
	.reg_mr = reg_mr,
	.rereg_mr = rereg_mr,
	.unimport_dm = unimport_dm,
	.unimport_mr = unimport_mr,
	.unimport_pd = unimport_pd,
#if IBVERBS_PABI_VERSION >= 65
	.alloc_dmah = alloc_dmah,
	.create_comp_cntr = create_comp_cntr,
	.dealloc_dmah = dealloc_dmah,
	.destroy_comp_cntr = destroy_comp_cntr,
	.qp_attach_comp_cntr = qp_attach_comp_cntr,
	.reg_mr_ex = reg_mr_ex,
#endif
};

/* Call this once the provider has set its ops and made its own objects. */
void verbs_track_objects(struct verbs_context *vctx)
{
	*vctx->priv->objects->provider_ops = vctx->priv->ops;
	vctx->priv->objects->count = 0;
	verbs_set_ops(vctx, &tracking_ops);
}
