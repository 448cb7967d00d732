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
#include "share.h"

#define DISASSOCIATION_MS 5000

static const struct verbs_context_ops *provider(struct ibv_context *context)
{
	return &get_objects(context)->provider_ops;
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
			verbs_object_created(object, new, VERBS_OBJECT_##kind, \
					     new ? (handle) : NULL);           \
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
 * While the device is there, the kernel decides.
 */
static int check_unused(struct verbs_object *object)
{
	if (!object || !verbs_object_has_users(object) ||
	    !verbs_context_gone(object->context))
		return 0;
	errno = EBUSY;
	return EBUSY;
}

/*
 * The body of a destroy, where call may use the record, "object". The context
 * stays busy, and so open, until the provider has returned.
 */
#define GUARDED(owner, ptr, call)                                              \
	({                                                                     \
		struct ibv_context *context = (owner);                         \
		struct verbs_object *object = verbs_object_find(context, ptr); \
		int result;                                                    \
		verbs_context_get(context);                                    \
		result = check_unused(object) ?: (call);                       \
		verbs_context_put(context);                                    \
		result;                                                        \
	})

#define DESTROY(owner, op, ptr)                                                \
	GUARDED(owner, ptr,                                                    \
		verbs_object_destroying(object) ?:                             \
		verbs_object_destroyed(object, provider(context)->op(ptr)))

static struct verbs_object *begin_unimport(struct ibv_context *context,
					   void *ptr)
{
	struct verbs_object *object = verbs_object_find(context, ptr);

	verbs_context_get(context);
	if (object && object->listed)
		verbs_ledger_remove(object);
	return object;
}

#define UNIMPORT(op, ptr)                                                      \
	({                                                                     \
		struct ibv_context *context = (ptr)->context;                  \
		struct verbs_object *object = begin_unimport(context, ptr);    \
		provider(context)->op(ptr);                                    \
		verbs_object_destroyed(object, 0);                             \
		verbs_context_put(context);                                    \
	})

static void unimport_dm(struct ibv_dm *dm)
{
	UNIMPORT(unimport_dm, dm);
}

static void unimport_mr(struct ibv_mr *mr)
{
	UNIMPORT(unimport_mr, mr);
}

static void unimport_pd(struct ibv_pd *pd)
{
	verbs_share_unimport_pd(verbs_object_find(pd->context, pd));
	UNIMPORT(unimport_pd, pd);
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	return DESTROY(xrcd->context, close_xrcd, xrcd);
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return DESTROY(mw->context, dealloc_mw, mw);
}

static int dealloc_td(struct ibv_td *td)
{
	return DESTROY(td->context, dealloc_td, td);
}

static int destroy_counters(struct ibv_counters *counters)
{
	return DESTROY(counters->context, destroy_counters, counters);
}

static int destroy_flow(struct ibv_flow *flow)
{
	return DESTROY(flow->context, destroy_flow, flow);
}

static int destroy_flow_action(struct ibv_flow_action *action)
{
	return DESTROY(action->context, destroy_flow_action, action);
}

static int destroy_rwq_ind_table(struct ibv_rwq_ind_table *table)
{
	return DESTROY(table->context, destroy_rwq_ind_table, table);
}

static int free_dm(struct ibv_dm *dm)
{
	return DESTROY(dm->context, free_dm, dm);
}

static int dealloc_pd(struct ibv_pd *pd)
{
	return GUARDED(pd->context, pd,
		       verbs_object_destroyed(object,
					      verbs_share_dealloc_pd(object, pd)));
}

static int dereg_mr(struct verbs_mr *vmr)
{
	return GUARDED(vmr->ibv_mr.context, vmr,
		       verbs_share_check_mr(object, &vmr->ibv_mr) ?:
		       verbs_object_destroying(object) ?:
		       verbs_object_destroyed(object,
					      provider(context)->dereg_mr(vmr)));
}

/* The command layer keeps the records of queues and AHs. */
static int destroy_cq(struct ibv_cq *cq)
{
	return GUARDED(cq->context, cq, provider(context)->destroy_cq(cq));
}

static int destroy_srq(struct ibv_srq *srq)
{
	return GUARDED(srq->context, srq, provider(context)->destroy_srq(srq));
}

static int destroy_wq(struct ibv_wq *wq)
{
	return GUARDED(wq->context, wq, provider(context)->destroy_wq(wq));
}

/*
 * While a disassociation is under way, a multicast detach gets EIO, which may
 * pass for success, and the QP stays busy until the kernel reaches it.
 */
static int destroy_qp_retry_busy(struct verbs_object *object, struct ibv_qp *qp)
{
	bool flushable = verbs_forbid_flush(object);
	struct ibv_context *context = qp->context;
	unsigned int waited = 0;
	int ret;

	while ((ret = provider(context)->destroy_qp(qp)) == EBUSY && object &&
	       verbs_context_gone(context) && waited++ < DISASSOCIATION_MS)
		usleep(1000);
	if (ret && flushable)
		verbs_qp_allow_flush(qp);
	return ret;
}

static int destroy_qp(struct ibv_qp *qp)
{
	return GUARDED(qp->context, qp, destroy_qp_retry_busy(object, qp));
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
	int ret = provider(context)->destroy_ah(ah);

	if (!ret)
		verbs_context_put(context);
	return ret;
}

static struct verbs_object *for_import(struct ibv_context *context,
				       uint32_t handle)
{
	struct verbs_object *object = on_context(context);
	int ret = object ? verbs_share_keep(object, handle) : 0;

	if (!ret)
		return object;
	verbs_object_created(object, NULL, VERBS_OBJECT_IMPORTED, NULL);
	errno = ret;
	return NULL;
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	struct verbs_object *record = on_context(context);

	if (record)
		record->origin = verbs_origin();
	return CREATE(record, KERNEL, &new->handle,
		      provider(context)->alloc_pd(context));
}

static struct ibv_pd *import_pd(struct ibv_context *context, uint32_t handle)
{
	return CREATE(on_context(context), IMPORTED, &new->handle,
		      provider(context)->import_pd(context, handle));
}

static struct ibv_td *alloc_td(struct ibv_context *context,
			       struct ibv_td_init_attr *attr)
{
	return CREATE(on_context(context), LOCAL, NULL,
		      provider(context)->alloc_td(context, attr));
}

static struct ibv_pd *
alloc_parent_domain(struct ibv_context *context,
		    struct ibv_parent_domain_init_attr *attr)
{
	struct verbs_parent parents[] = { VERBS_PARENT(attr->pd),
					  VERBS_PARENT(attr->td) };

	return CREATE(verbs_object_prepare(context, parents, 2), LOCAL, NULL,
		      provider(context)->alloc_parent_domain(context, attr));
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			     uint64_t iova, int access)
{
	return CREATE(verbs_prepare_on_pd(pd), KERNEL, &new->handle,
		      provider(pd->context)->reg_mr(pd, addr, length, iova,
						    access));
}

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
				    size_t length, uint64_t iova, int fd,
				    int access)
{
	return CREATE(verbs_prepare_on_pd(pd), KERNEL, &new->handle,
		      provider(pd->context)->reg_dmabuf_mr(pd, offset, length,
							   iova, fd, access));
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm,
				uint64_t offset, size_t length,
				unsigned int access)
{
	return CREATE(on_both(VERBS_PARENT(pd), VERBS_PARENT(dm)), KERNEL,
		      &new->handle,
		      provider(pd->context)->reg_dm_mr(pd, dm, offset, length,
						       access));
}

static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
	return CREATE(on_context(pd->context), LOCAL, NULL,
		      provider(pd->context)->alloc_null_mr(pd));
}

static struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	return CREATE(for_import(pd->context, handle), IMPORTED, &new->handle,
		      provider(pd->context)->import_mr(pd, handle));
}

static int rereg_mr(struct verbs_mr *vmr, int flags, struct ibv_pd *pd,
		    void *addr, size_t length, int access)
{
	struct ibv_context *context = vmr->ibv_mr.context;
	struct verbs_object *object = verbs_object_find(context, vmr);
	bool moves = flags & IBV_REREG_MR_CHANGE_PD && pd;
	int ret;

	/* A persistent MR must not change: others use its keys, and its mark names its PD */
	if (object && object->kind == VERBS_OBJECT_IMPORTED) {
		errno = EINVAL;
		return EINVAL;
	}
	if (moves && !verbs_same_kernel_context(context, pd->context)) {
		errno = EINVAL;
		return EINVAL;
	}
	ret = provider(context)->rereg_mr(vmr, flags, pd, addr, length, access);
	/* The record stays where it is, even if the PD is another context's */
	vmr->ibv_mr.context = context;
	if (!ret && moves && object)
		verbs_object_reparent(object, pd);
	return ret;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return CREATE(verbs_prepare_on_pd(pd), KERNEL, &new->handle,
		      provider(pd->context)->alloc_mw(pd, type));
}

static struct ibv_dm *alloc_dm(struct ibv_context *context,
			       struct ibv_alloc_dm_attr *attr)
{
	return CREATE(on_context(context), KERNEL,
		      &container_of(new, struct verbs_dm, dm)->handle,
		      provider(context)->alloc_dm(context, attr));
}

static struct ibv_dm *import_dm(struct ibv_context *context, uint32_t handle)
{
	return CREATE(for_import(context, handle), IMPORTED,
		      &container_of(new, struct verbs_dm, dm)->handle,
		      provider(context)->import_dm(context, handle));
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context,
				  struct ibv_xrcd_init_attr *attr)
{
	return CREATE(on_context(context), KERNEL,
		      &container_of(new, struct verbs_xrcd, xrcd)->handle,
		      provider(context)->open_xrcd(context, attr));
}

static struct ibv_qp *open_qp(struct ibv_context *context,
			      struct ibv_qp_open_attr *attr)
{
	struct verbs_parent xrcd = {};

	if (attr->comp_mask & IBV_QP_OPEN_ATTR_XRCD)
		xrcd = VERBS_PARENT(attr->xrcd);
	return CREATE(verbs_object_prepare(context, &xrcd, 1), KERNEL,
		      &new->handle, provider(context)->open_qp(context, attr));
}

static struct ibv_counters *create_counters(struct ibv_context *context,
					    struct ibv_counters_init_attr *attr)
{
	return CREATE(on_context(context), KERNEL,
		      &container_of(new, struct verbs_counters, counters)->handle,
		      provider(context)->create_counters(context, attr));
}

static struct ibv_flow_action *
create_flow_action_esp(struct ibv_context *context,
		       struct ibv_flow_action_esp_attr *attr)
{
	return CREATE(on_context(context), KERNEL,
		      &container_of(new, struct verbs_flow_action, action)->handle,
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
	return CREATE(prepare_flow(qp, attr), KERNEL, &new->handle,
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
	return CREATE(prepare_table(context, attr), KERNEL,
		      (uint32_t *)&new->ind_tbl_handle,
		      provider(context)->create_rwq_ind_table(context, attr));
}

#if IBVERBS_PABI_VERSION >= 65
static int dealloc_dmah(struct ibv_dmah *dmah)
{
	return DESTROY(dmah->context, dealloc_dmah, dmah);
}

static int destroy_comp_cntr(struct ibv_comp_cntr *counter)
{
	return DESTROY(counter->context, destroy_comp_cntr, counter);
}

static struct ibv_dmah *alloc_dmah(struct ibv_context *context,
				   struct ibv_dmah_init_attr *attr)
{
	return CREATE(on_context(context), KERNEL, &verbs_get_dmah(new)->handle,
		      provider(context)->alloc_dmah(context, attr));
}

static struct ibv_mr *reg_mr_ex(struct ibv_pd *pd,
				struct ibv_mr_init_attr *attr)
{
	struct verbs_parent dmah = {};

	if (attr->comp_mask & IBV_REG_MR_MASK_DMAH)
		dmah = VERBS_PARENT(attr->dmah);
	return CREATE(on_both(VERBS_PARENT(pd), dmah), KERNEL, &new->handle,
		      provider(pd->context)->reg_mr_ex(pd, attr));
}

static struct ibv_comp_cntr *
create_comp_cntr(struct ibv_context *context,
		 struct ibv_comp_cntr_init_attr *attr)
{
	return CREATE(on_context(context), KERNEL, &new->handle,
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
	vctx->priv->objects->provider_ops = vctx->priv->ops;
	verbs_objects_uncount(&vctx->context);
	verbs_set_ops(vctx, &tracking_ops);
}
