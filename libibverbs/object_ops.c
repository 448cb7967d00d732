// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Wrappers around the ops that create and destroy objects.
 *
 * Many verbs are inlines that call the provider through the context, so this
 * is the one place that sees them all, whenever the program was compiled. The
 * data path is not touched.
 */
#include <config.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "objects.h"
#include "track/flush.h"

#define DISASSOCIATION_MS 5000

static const struct verbs_context_ops *provider(struct ibv_context *context)
{
	return get_priv(context)->provider_ops;
}

/*
 * The body of a create. begin uses "create", and gives 0 or an errno. handle is
 * an expression in the provider's result, "new".
 */
#define CREATE(begin, handle, call)                                            \
	({                                                                     \
		struct verbs_create create;                                    \
		typeof(call) new = NULL;                                       \
		if (!(begin)) {                                                \
			new = (call);                                          \
			verbs_create_end(&create, new, new ? (handle) : NULL); \
		}                                                              \
		new;                                                           \
	})

static int on_context(struct verbs_create *create, struct ibv_context *context)
{
	return verbs_create_begin(create, context, NULL, NULL, 0);
}

static inline int on_pd(struct verbs_create *create, struct ibv_pd *pd,
		 struct verbs_parent other)
{
	struct verbs_parent parents[] = { { pd, pd->context }, other };

	return verbs_create_begin(create, pd->context, pd, parents, 2);
}

static int typed(struct verbs_create *create, enum verbs_record_type type)
{
	if (create->record)
		create->record->type = type;
	return 0;
}

static inline int for_mr(struct verbs_create *create, struct ibv_pd *pd,
		  struct verbs_parent other)
{
	return on_pd(create, pd, other) ?: typed(create, VERBS_RECORD_MR);
}

#define NO_PARENT ((struct verbs_parent){})

/*
 * Once a device is disassociated the kernel lets objects be destroyed in any
 * order, but providers still reach a QP's CQs, SRQ and PD while destroying it.
 * While the device is there, the kernel decides.
 */
static inline int check_unused(struct ibv_context *context, void *object)
{
	if (!verbs_survive_removal ||
	    !verbs_record_has_users(verbs_record_find(context, object)) ||
	    !verbs_context_gone(context))
		return 0;
	errno = EBUSY;
	return EBUSY;
}

/*
 * A dead importer's object may be what uses the one whose destroy failed. rxe
 * and mlx5's firmware say "busy" with EINVAL.
 */
static bool reclaimed_for(struct ibv_context *context, int error)
{
	int saved_errno = errno;
	bool shared = (error == EBUSY || error == EINVAL) && verbs_is_shared(context);

	if (shared)
		verbs_reclaim_context(context);
	errno = saved_errno;
	return shared;
}

/* An owner may close an idle context, so keep it busy while call runs. */
#define PINNED_IF(wanted, object, call)                                        \
	({                                                                     \
		bool pinned = (wanted) && get_counts(context)->owned;          \
		int result;                                                    \
		if (pinned)                                                    \
			verbs_context_get(context);                            \
		result = check_unused(context, object) ?: (call);              \
		if (pinned)                                                    \
			verbs_context_put(context);                            \
		result;                                                        \
	})

#define RETRIED(call)                                                          \
	({                                                                     \
		int error = (call);                                            \
		if (unlikely(error) && reclaimed_for(context, error))          \
			error = (call);                                        \
		error;                                                         \
	})

#define GUARDED(owner, object, call)                                           \
	({                                                                     \
		struct ibv_context *context = (owner);                         \
		PINNED_IF(true, object, RETRIED(call));                        \
	})

#define COUNTED(op, object, pd)                                                \
	({                                                                     \
		struct verbs_destroy destroy;                                  \
		verbs_destroy_begin(&destroy, context, object, pd) ?:          \
		verbs_destroy_end(&destroy, provider(context)->op(object));    \
	})

#define DESTROY(op, object, pd)                                                \
	GUARDED((object)->context, object, COUNTED(op, object, pd))

#define UNIMPORT(op, object, pd)                                               \
	({                                                                     \
		struct ibv_context *context = (object)->context;               \
		struct verbs_destroy destroy;                                  \
		verbs_context_get(context);                                    \
		verbs_unimport_begin(&destroy, context, object, pd);           \
		provider(context)->op(object);                                 \
		verbs_destroy_end(&destroy, 0);                                \
		verbs_context_put(context);                                    \
	})

static void unimport_dm(struct ibv_dm *dm)
{
	UNIMPORT(unimport_dm, dm, NULL);
}

static void unimport_mr(struct ibv_mr *mr)
{
	UNIMPORT(unimport_mr, mr, verbs_pd_of_mr(mr));
}

static bool has_users(struct verbs_domain *domain)
{
	return domain && atomic_load(&domain->users) > 0;
}

static void unimport_pd(struct ibv_pd *pd)
{
	struct verbs_domain *domain = verbs_domain_of(pd->context, pd, pd->handle);

	if (has_users(domain)) {
		atomic_store(&get_counts(pd->context)->dangling, true);
		/* So that an MR's unimport does not read the freed struct */
		atomic_store(&domain->epoch, 0);
	}
	UNIMPORT(unimport_pd, pd, NULL);
}

/*
 * An adopted object is not counted, and its owner destroys it under the lock
 * that idle() takes. So count it for its destroy, in place of the pin.
 */
#define DESTROY_DOMAIN(owner, object, domain, call)                            \
	({                                                                     \
		struct ibv_context *context = (owner);                         \
		int adopted = (domain) ? atomic_load(&(domain)->adopted) : 0;  \
		int ret;                                                       \
		if (adopted)                                                   \
			verbs_adopt(context, domain, VERBS_NOT_ADOPTED);       \
		ret = PINNED_IF(!adopted, object, call);                       \
		if (adopted && ret)                                            \
			verbs_adopt(context, domain, adopted);                 \
		ret;                                                           \
	})

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	struct verbs_domain *domain =
		verbs_domain_of(xrcd->context, xrcd, verbs_xrcd_handle(xrcd));

	return DESTROY_DOMAIN(xrcd->context, xrcd, domain,
			      RETRIED(COUNTED(close_xrcd, xrcd, NULL)));
}

static int dealloc_counted_pd(struct ibv_pd *pd, struct verbs_domain *domain,
			      bool spare_persistent)
{
	struct ibv_context *context = pd->context;
	struct verbs_record *record = verbs_record_of(context, pd);
	struct verbs_destroy destroy = { .context = context, .record = record };
	bool used = has_users(domain);
	int ret;

	/* A parent domain is neither, and only its provider knows of it */
	if ((domain || (record && record->imported)) && verbs_is_shared(context))
		ret = verbs_share_dealloc_pd(pd, domain, record, spare_persistent);
	else
		ret = provider(context)->dealloc_pd(pd);
	/* After a removal, the kernel lets a PD go before its users */
	if (!ret && used)
		atomic_store(&get_counts(context)->dangling, true);
	return verbs_destroy_end(&destroy, ret);
}

int verbs_dealloc_pd(struct ibv_pd *pd, bool spare_persistent)
{
	struct verbs_domain *domain = verbs_domain_of(pd->context, pd, pd->handle);

	return DESTROY_DOMAIN(pd->context, pd, domain,
			      dealloc_counted_pd(pd, domain, spare_persistent));
}

static int dealloc_pd(struct ibv_pd *pd)
{
	return verbs_dealloc_pd(pd, false);
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return DESTROY(dealloc_mw, mw, mw->pd);
}

static int dealloc_td(struct ibv_td *td)
{
	return DESTROY(dealloc_td, td, NULL);
}

static int dereg_mr(struct verbs_mr *vmr)
{
	if (unlikely(get_records(vmr->ibv_mr.context) != NULL))
		verbs_forget_persistent(&vmr->ibv_mr);
	return GUARDED(vmr->ibv_mr.context, vmr,
		       COUNTED(dereg_mr, vmr, verbs_pd_of_mr(&vmr->ibv_mr)));
}

static int destroy_counters(struct ibv_counters *counters)
{
	return DESTROY(destroy_counters, counters, NULL);
}

static int destroy_flow(struct ibv_flow *flow)
{
	return DESTROY(destroy_flow, flow, NULL);
}

static int destroy_flow_action(struct ibv_flow_action *action)
{
	return DESTROY(destroy_flow_action, action, NULL);
}

static int destroy_rwq_ind_table(struct ibv_rwq_ind_table *table)
{
	return DESTROY(destroy_rwq_ind_table, table, NULL);
}

static int free_dm(struct ibv_dm *dm)
{
	return DESTROY(free_dm, dm, NULL);
}

/* The command layer counts queues and AHs. */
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
static int destroy_qp_retry_busy(struct ibv_qp *qp)
{
	struct ibv_context *context = qp->context;
	bool flushable = verbs_forbid_flush(verbs_record_find(context, qp));
	unsigned int waited = 0;
	int ret;

	while ((ret = provider(context)->destroy_qp(qp)) == EBUSY &&
	       verbs_context_gone(context) && waited++ < DISASSOCIATION_MS)
		usleep(1000);
	if (ret && flushable)
		verbs_qp_allow_flush(qp);
	return ret;
}

static int destroy_qp(struct ibv_qp *qp)
{
	return GUARDED(qp->context, qp,
		       verbs_survive_removal ? destroy_qp_retry_busy(qp) :
					       provider(context)->destroy_qp(qp));
}

/* An AH that the kernel does not know of needs its context too. */
static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *ah = provider(pd->context)->create_ah(pd, attr);

	if (ah)
		verbs_count(pd->context, 1);
	return ah;
}

static int destroy_ah(struct ibv_ah *ah)
{
	struct ibv_context *context = ah->context;
	int ret = provider(context)->destroy_ah(ah);

	if (!ret && get_counts(context)->owned)
		verbs_context_put(context);
	else if (!ret)
		verbs_count(context, -1);
	return ret;
}

/* The record is of an object that another context may have made. */
static int for_import(struct verbs_create *create, struct ibv_context *context,
		      enum verbs_record_type type, uint32_t handle)
{
	int ret = handle == VERBS_NO_HANDLE ? ENOENT : verbs_records_start(context);

	ret = ret ?: on_context(create, context) ?: typed(create, type);
	if (!ret) {
		create->record->imported = true;
		if (type != VERBS_RECORD_PD)
			ret = verbs_share_keep(create->record, handle);
		if (ret)
			verbs_create_end(create, NULL, NULL);
	}
	if (ret)
		errno = ret;
	return ret;
}

/* Returns NULL with errno if there is no memory for its entry. */
static struct ibv_pd *enter_pd(struct ibv_context *context, struct ibv_pd *pd)
{
	struct verbs_domain *domain;

	if (!pd)
		return NULL;
	domain = verbs_domain_at(context, pd->handle) ?:
		 verbs_domain_add(context, pd->handle);
	if (domain) {
		/* A forked child may have destroyed what was on the handle's last PD */
		atomic_store(&domain->users, 0);
		atomic_store(&domain->object, pd);
		atomic_store(&domain->epoch, verbs_epoch());
	} else {
		provider(context)->dealloc_pd(pd);
		errno = ENOMEM;
		pd = NULL;
	}
	return pd;
}

/* This struct may have the address and the handle of a PD that was freed. */
static struct ibv_pd *not_entered(struct ibv_context *context, struct ibv_pd *pd)
{
	struct verbs_domain *domain = pd ? verbs_domain_of(context, pd, pd->handle) : NULL;

	if (domain)
		atomic_store(&domain->object, NULL);
	return pd;
}

static struct ibv_pd *alloc_pd(struct ibv_context *context)
{
	return CREATE(on_context(&create, context) ?: typed(&create, VERBS_RECORD_PD),
		      &new->handle,
		      enter_pd(context, provider(context)->alloc_pd(context)));
}

static struct ibv_pd *import_pd(struct ibv_context *context, uint32_t handle)
{
	struct ibv_pd *pd =
		CREATE(for_import(&create, context, VERBS_RECORD_PD, handle),
		       &new->handle,
		       not_entered(context, provider(context)->import_pd(context, handle)));

	/* mlx5's kernel driver says EINVAL of another type's handle */
	if (!pd && errno == EINVAL)
		errno = verbs_check_pd(context, handle) == ENOENT ? ENOENT : EINVAL;
	return pd;
}

static struct ibv_td *alloc_td(struct ibv_context *context,
			       struct ibv_td_init_attr *attr)
{
	return CREATE(on_context(&create, context), NULL,
		      provider(context)->alloc_td(context, attr));
}

static struct ibv_pd *
alloc_parent_domain(struct ibv_context *context,
		    struct ibv_parent_domain_init_attr *attr)
{
	struct verbs_parent parents[] = { VERBS_PARENT(attr->pd),
					  VERBS_PARENT(attr->td) };

	return CREATE(verbs_create_begin(&create, context, NULL, parents, 2), NULL,
		      not_entered(context,
				  provider(context)->alloc_parent_domain(context, attr)));
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			     uint64_t iova, int access)
{
	return CREATE(for_mr(&create, pd, NO_PARENT), &new->handle,
		      provider(pd->context)->reg_mr(pd, addr, length, iova,
						    access));
}

static struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
				    size_t length, uint64_t iova, int fd,
				    int access)
{
	return CREATE(for_mr(&create, pd, NO_PARENT), &new->handle,
		      provider(pd->context)->reg_dmabuf_mr(pd, offset, length,
							   iova, fd, access));
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm,
				uint64_t offset, size_t length,
				unsigned int access)
{
	return CREATE(for_mr(&create, pd, VERBS_PARENT(dm)), &new->handle,
		      provider(pd->context)->reg_dm_mr(pd, dm, offset, length,
						       access));
}

static struct ibv_mr *alloc_null_mr(struct ibv_pd *pd)
{
	return CREATE(on_context(&create, pd->context), NULL,
		      provider(pd->context)->alloc_null_mr(pd));
}

static struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	return CREATE(for_import(&create, pd->context, VERBS_RECORD_MR, handle),
		      &new->handle, provider(pd->context)->import_mr(pd, handle));
}

static int rereg_mr(struct verbs_mr *vmr, int flags, struct ibv_pd *pd,
		    void *addr, size_t length, int access)
{
	struct ibv_context *context = vmr->ibv_mr.context;
	bool moves = flags & IBV_REREG_MR_CHANGE_PD && pd;
	int ret;

	if (moves && !verbs_same_kernel_context(context, pd->context)) {
		errno = EINVAL;
		return EINVAL;
	}
	ret = provider(context)->rereg_mr(vmr, flags, pd, addr, length, access);
	/* It stays counted where it is, even if the PD is another context's */
	vmr->ibv_mr.context = context;
	if (!ret && moves)
		verbs_move_mr(&vmr->ibv_mr, verbs_record_find(context, vmr), pd);
	return ret;
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return CREATE(on_pd(&create, pd, NO_PARENT), &new->handle,
		      provider(pd->context)->alloc_mw(pd, type));
}

static struct ibv_dm *alloc_dm(struct ibv_context *context,
			       struct ibv_alloc_dm_attr *attr)
{
	return CREATE(on_context(&create, context) ?: typed(&create, VERBS_RECORD_DM),
		      &container_of(new, struct verbs_dm, dm)->handle,
		      provider(context)->alloc_dm(context, attr));
}

static struct ibv_dm *import_dm(struct ibv_context *context, uint32_t handle)
{
	return CREATE(for_import(&create, context, VERBS_RECORD_DM, handle),
		      &container_of(new, struct verbs_dm, dm)->handle,
		      provider(context)->import_dm(context, handle));
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context,
				  struct ibv_xrcd_init_attr *attr)
{
	return CREATE(on_context(&create, context),
		      &container_of(new, struct verbs_xrcd, xrcd)->handle,
		      provider(context)->open_xrcd(context, attr));
}

static struct ibv_qp *open_qp(struct ibv_context *context,
			      struct ibv_qp_open_attr *attr)
{
	struct verbs_parent xrcd = {};

	if (attr->comp_mask & IBV_QP_OPEN_ATTR_XRCD)
		xrcd = VERBS_PARENT(attr->xrcd);
	return CREATE(verbs_create_begin(&create, context, NULL, &xrcd, 1),
		      &new->handle, provider(context)->open_qp(context, attr));
}

static int attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	if (verbs_enrolled(qp->context))
		return verbs_attach_listed(qp, gid, lid, true);
	return provider(qp->context)->attach_mcast(qp, gid, lid);
}

static int detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	if (verbs_enrolled(qp->context))
		return verbs_attach_listed(qp, gid, lid, false);
	return provider(qp->context)->detach_mcast(qp, gid, lid);
}

static struct ibv_counters *create_counters(struct ibv_context *context,
					    struct ibv_counters_init_attr *attr)
{
	return CREATE(on_context(&create, context),
		      &container_of(new, struct verbs_counters, counters)->handle,
		      provider(context)->create_counters(context, attr));
}

static struct ibv_flow_action *
create_flow_action_esp(struct ibv_context *context,
		       struct ibv_flow_action_esp_attr *attr)
{
	return CREATE(on_context(&create, context),
		      &container_of(new, struct verbs_flow_action, action)->handle,
		      provider(context)->create_flow_action_esp(context, attr));
}

static struct ibv_flow *create_flow(struct ibv_qp *qp,
				    struct ibv_flow_attr *attr)
{
	return CREATE(verbs_begin_flow(&create, qp, attr), &new->handle,
		      provider(qp->context)->create_flow(qp, attr));
}

static struct ibv_rwq_ind_table *
create_rwq_ind_table(struct ibv_context *context,
		     struct ibv_rwq_ind_table_init_attr *attr)
{
	return CREATE(verbs_begin_table(&create, context, attr),
		      (uint32_t *)&new->ind_tbl_handle,
		      provider(context)->create_rwq_ind_table(context, attr));
}

#if IBVERBS_PABI_VERSION >= 65
static int dealloc_dmah(struct ibv_dmah *dmah)
{
	return DESTROY(dealloc_dmah, dmah, NULL);
}

static int destroy_comp_cntr(struct ibv_comp_cntr *counter)
{
	return DESTROY(destroy_comp_cntr, counter, NULL);
}

static struct ibv_dmah *alloc_dmah(struct ibv_context *context,
				   struct ibv_dmah_init_attr *attr)
{
	return CREATE(on_context(&create, context), &verbs_get_dmah(new)->handle,
		      provider(context)->alloc_dmah(context, attr));
}

static struct ibv_mr *reg_mr_ex(struct ibv_pd *pd,
				struct ibv_mr_init_attr *attr)
{
	struct verbs_parent dmah = {};

	if (attr->comp_mask & IBV_REG_MR_MASK_DMAH)
		dmah = VERBS_PARENT(attr->dmah);
	return CREATE(for_mr(&create, pd, dmah), &new->handle,
		      provider(pd->context)->reg_mr_ex(pd, attr));
}

static struct ibv_comp_cntr *
create_comp_cntr(struct ibv_context *context,
		 struct ibv_comp_cntr_init_attr *attr)
{
	return CREATE(on_context(&create, context), &new->handle,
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

static const struct verbs_context_ops wrappers = {
	.alloc_dm = alloc_dm,
	.alloc_mw = alloc_mw,
	.alloc_null_mr = alloc_null_mr,
	.alloc_parent_domain = alloc_parent_domain,
	.alloc_pd = alloc_pd,
	.alloc_td = alloc_td,
	.attach_mcast = attach_mcast,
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
	.detach_mcast = detach_mcast,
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

void verbs_wrap_ops(struct verbs_context *vctx)
{
	*vctx->priv->provider_ops = vctx->priv->ops;
	verbs_set_ops(vctx, &wrappers);
}
