/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * How long a context must stay open, for librdmacm and the providers.
 */
#ifndef INFINIBAND_LIFETIME_H
#define INFINIBAND_LIFETIME_H

#include <stdbool.h>

#include <infiniband/verbs.h>

/*
 * Declare that a library opened the context and will close it, so that
 * ibv_import_pd() leaves it as it is. idle() is called, with no lock held, at
 * the end of the verb that destroys the last object. It may close the context,
 * and must expect that another thread has.
 */
void verbs_context_own(struct ibv_context *context,
		       void (*idle)(struct ibv_context *context));

/* True if RDMAV_ALLOW_DISASSOC_DESTROY or an alias was set. */
bool verbs_allows_disassoc_destroy(void);

/* True if the context has no object but those that its provider made. */
bool verbs_context_idle(struct ibv_context *context);

/* True if a thread is in ibv_get_async_event(), and the variable is set. */
bool verbs_context_has_reader(struct ibv_context *context);

/* Ask the kernel whether it has disassociated the context from its device. */
bool verbs_context_gone(struct ibv_context *context);

/*
 * Count an object that is not created through struct verbs_context_ops. The
 * put must come last in its destroy: the context may be closed inside.
 */
void verbs_context_get(struct ibv_context *context);
void verbs_context_put(struct ibv_context *context);

/*
 * Destroy the object, if nothing uses it. Otherwise the program may go on
 * using it: it no longer keeps the context busy, and goes with the context.
 */
void verbs_pd_release(struct ibv_pd *pd);
void verbs_xrcd_release(struct ibv_xrcd *xrcd);

/* Let verbs_flush_qps() move the QP to the error state, until it is destroyed. */
void verbs_qp_allow_flush(struct ibv_qp *qp);
void verbs_flush_qps(struct ibv_device *device);

#endif
