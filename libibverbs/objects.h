/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * What happens around the create and the destroy of any object. Its counters
 * always follow. Its record and its place in the ledger do where the context
 * has records. Whichever layer begins a create also begins the destroy:
 *
 *	verbs_create_begin()		verbs_destroy_begin()
 *	create the object		destroy the object
 *	verbs_create_end()		verbs_destroy_end()
 *
 * If a begin gives an errno, the two later steps are left out.
 */
#ifndef IB_OBJECTS_H
#define IB_OBJECTS_H

#include "share/internal.h"
#include "track/events.h"

/* An object to create another on, and the context that it belongs to */
struct verbs_parent {
	const void *object;
	struct ibv_context *context;
};

#define VERBS_PARENT(ptr)                                                      \
	({                                                                     \
		typeof(ptr) _p = (ptr);                                        \
		(struct verbs_parent){ _p, _p ? _p->context : NULL };          \
	})

struct verbs_create {
	struct ibv_context *context;
	/* The PD whose dealloc the object will stand in the way of, or NULL */
	struct ibv_pd *pd;
	/* NULL if the context has no records */
	struct verbs_record *record;
};

struct verbs_destroy {
	struct ibv_context *context;
	struct verbs_domain *domain;
	struct verbs_record *record;
	struct verbs_unlisting unlisting;
};

/* objects.c: the parts of those four for a context that has records */
int verbs_prepare_record(struct verbs_create *create,
			 const struct verbs_parent *parents,
			 unsigned int num_parents);
void verbs_finish_record(struct verbs_create *create, void *object,
			 uint32_t *handle);
int verbs_begin_recorded(struct verbs_destroy *destroy);
void verbs_end_recorded(struct verbs_destroy *destroy, int ret);

bool verbs_same_kernel_context(struct ibv_context *a, struct ibv_context *b);

static inline struct verbs_record *verbs_record_of(struct ibv_context *context,
						   const void *object)
{
	return unlikely(get_records(context) != NULL) ?
		       verbs_record_find(context, object) : NULL;
}

/* EINVAL if a parent is of another kernel context. This also sets errno. */
static inline int verbs_create_begin(struct verbs_create *create,
				     struct ibv_context *context,
				     struct ibv_pd *pd,
				     const struct verbs_parent *parents,
				     unsigned int num_parents)
{
	unsigned int i = 0;

	*create = (struct verbs_create){ .context = context, .pd = pd };
	while (i < num_parents &&
	       (parents[i].context == context || !parents[i].context))
		i++;
	if (unlikely(i < num_parents || get_records(context)))
		return verbs_prepare_record(create, parents, num_parents);
	return 0;
}

/* object is NULL if the create failed, and handle if the kernel has none. */
static inline void verbs_create_end(struct verbs_create *create, void *object,
				    uint32_t *handle)
{
	if (unlikely(create->record != NULL))
		verbs_finish_record(create, object, handle);
	else if (object && create->pd)
		verbs_domain_use(verbs_domain_used(create->context, create->pd), 1);
	if (object)
		verbs_count(create->context, 1);
}

/* pd is what the create was given. */
static inline int verbs_destroy_begin(struct verbs_destroy *destroy,
				      struct ibv_context *context, void *object,
				      struct ibv_pd *pd)
{
	destroy->context = context;
	destroy->record = verbs_record_of(context, object);
	if (unlikely(destroy->record != NULL))
		return verbs_begin_recorded(destroy);
	destroy->domain = pd ? verbs_domain_used(context, pd) : NULL;
	return 0;
}

/* Takes the destroy's result, and returns it. */
static inline int verbs_destroy_end(struct verbs_destroy *destroy, int ret)
{
	if (unlikely(destroy->record != NULL))
		verbs_end_recorded(destroy, ret);
	if (ret)
		return ret;
	verbs_domain_use(destroy->domain, -1);
	verbs_count(destroy->context, -1);
	return 0;
}

/* The begin of an unimport, which leaves the kernel's object alone. */
void verbs_unimport_begin(struct verbs_destroy *destroy,
			  struct ibv_context *context, void *object,
			  struct ibv_pd *pd);

/* The PD that an MR counts as a user of, or NULL. */
static inline struct ibv_pd *verbs_pd_of_mr(struct ibv_mr *mr)
{
	enum ibv_mr_type type = verbs_get_mr(mr)->mr_type;

	return type == IBV_MR_TYPE_NULL_MR || type == IBV_MR_TYPE_IMPORTED_MR ?
		       NULL : mr->pd;
}

/* Count an MR among the users of another PD, or of none. */
void verbs_move_mr(struct ibv_mr *mr, struct verbs_record *record,
		   struct ibv_pd *pd);

/* object_parents.c: verbs_create_begin(), given the attributes */
int verbs_begin_ah(struct verbs_create *create, struct ibv_pd *pd);
int verbs_begin_cq(struct verbs_create *create, struct ibv_context *context,
		   struct ibv_comp_channel *channel);
int verbs_begin_qp(struct verbs_create *create, struct ibv_context *context,
		   const struct ibv_qp_init_attr_ex *attr);
int verbs_begin_srq(struct verbs_create *create, struct ibv_pd *pd,
		    const struct ibv_srq_init_attr_ex *attr);
int verbs_begin_wq(struct verbs_create *create, struct ibv_context *context,
		   const struct ibv_wq_init_attr *attr);
int verbs_begin_flow(struct verbs_create *create, struct ibv_qp *qp,
		     const struct ibv_flow_attr *attr);
int verbs_begin_table(struct verbs_create *create, struct ibv_context *context,
		      const struct ibv_rwq_ind_table_init_attr *attr);

/* persist.c */
bool verbs_refuses_rereg(struct ibv_mr *mr, int flags);

/* object_ops.c */
void verbs_wrap_ops(struct verbs_context *vctx);
int verbs_dealloc_pd(struct ibv_pd *pd, bool spare_persistent);

static inline uint32_t verbs_xrcd_handle(struct ibv_xrcd *xrcd)
{
	return container_of(xrcd, struct verbs_xrcd, xrcd)->handle;
}

#endif
