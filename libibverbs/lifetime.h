/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * How long a context must stay open, for librdmacm and the providers.
 */
#ifndef INFINIBAND_LIFETIME_H
#define INFINIBAND_LIFETIME_H

#include <stdbool.h>

#include <infiniband/verbs.h>

typedef void verbs_context_fn(struct ibv_context *context);

/* True if RDMAV_ALLOW_DISASSOC_DESTROY is set. Its aliases do not count. */
bool verbs_removal_requested(void);

/* Ask the kernel whether it has disassociated the context from its device. */
bool verbs_context_gone(struct ibv_context *context);

/*
 * Count an object that is not created through struct verbs_context_ops. The
 * put must come last in its destroy: the context may be closed inside.
 */
void verbs_context_get(struct ibv_context *context);
void verbs_context_put(struct ibv_context *context);
/* The same for an MR, which ibv_dereg_mr() then takes off the count. */
void verbs_count_mr(struct ibv_pd *pd);

/* True if the context has no object but its provider's and adopted ones. */
bool verbs_context_idle(struct ibv_context *context);

/*
 * Declare that a library opened the context and may close it from any thread.
 * ibv_close_device() calls closing() first, unless that is NULL.
 */
void verbs_context_own(struct ibv_context *context, verbs_context_fn *closing);

/*
 * Have the verb that destroys an owned context's last object call idle(), with
 * no lock held. It may close the context, or find that another thread has.
 */
void verbs_context_on_idle(struct ibv_context *context, verbs_context_fn *idle);

/*
 * Create an object for the context's owner. It does not keep the context from
 * being idle, and its destroy never calls idle().
 */
struct ibv_pd *verbs_alloc_adopted_pd(struct ibv_context *context);
struct ibv_xrcd *verbs_open_adopted_xrcd(struct ibv_context *context,
					 struct ibv_xrcd_init_attr *attr);
/* As ibv_dealloc_pd(), but EBUSY too if that would cost a persistent MR. */
int verbs_dealloc_adopted_pd(struct ibv_pd *pd);
/* Destroy the adopted objects that are left, and close the context. */
void verbs_close_owned(struct ibv_context *context);

/*
 * Move an idle context that was inherited through fork() onto a kernel context
 * of this process. known says that the program may have noted it. Returns 0, or
 * an errno with the context as it was.
 */
int verbs_reopen_context(struct ibv_context *context, bool known);

/* Let verbs_flush_qps() move the QP to the error state, until it is destroyed. */
void verbs_qp_allow_flush(struct ibv_qp *qp);
void verbs_flush_qps(struct ibv_device *device);

#endif
