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

/* objects.c */
bool verbs_same_kernel_context(struct ibv_context *a, struct ibv_context *b);
int verbs_prepare_record(struct verbs_create *create,
			 const struct verbs_parent *parents,
			 unsigned int num_parents);

/* EINVAL if a parent is of another kernel context. This also sets errno. */
static inline int verbs_create_begin(struct verbs_create *create,
				     struct ibv_context *context,
				     struct ibv_pd *pd,
				     const struct verbs_parent *parents,
				     unsigned int num_parents)
{
	bool plain = !get_records(context);
	unsigned int i;

	*create = (struct verbs_create){ .context = context, .pd = pd };
	for (i = 0; i < num_parents; i++)
		plain &= !parents[i].context || parents[i].context == context;
	return plain ? 0 : verbs_prepare_record(create, parents, num_parents);
}

/* object is NULL if the create failed, and handle if the kernel has none. */
void verbs_create_end(struct verbs_create *create, void *object,
		      uint32_t *handle);

/* pd is what the create was given. */
int verbs_destroy_begin(struct verbs_destroy *destroy,
			struct ibv_context *context, void *object,
			struct ibv_pd *pd);
/* Takes the destroy's result, and returns it. */
int verbs_destroy_end(struct verbs_destroy *destroy, int ret);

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

/* object_ops.c */
void verbs_wrap_ops(struct verbs_context *vctx);
int verbs_dealloc_pd(struct ibv_pd *pd, bool spare_persistent);

static inline uint32_t verbs_xrcd_handle(struct ibv_xrcd *xrcd)
{
	return container_of(xrcd, struct verbs_xrcd, xrcd)->handle;
}

#endif
