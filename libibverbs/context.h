/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * What device.c calls in the life of a context, in this order.
 */
#ifndef IB_CONTEXT_H
#define IB_CONTEXT_H

#include "objects.h"

/* Returns 0 or ENOMEM, with nothing left to free. */
int verbs_context_alloc(struct ibv_context *context);
/* The provider has set its ops and made its own objects. */
void verbs_context_opened(struct verbs_context *vctx);
void verbs_context_closing(struct ibv_context *context);
/* The provider has destroyed its own objects. */
void verbs_context_free(struct ibv_context *context);

/* verbs_epoch() of the last process that opened a context */
extern atomic_uint verbs_opener;

/* import_context.c */
struct ibv_context *verbs_import_by_joining(struct ibv_device *device, int fd);
void verbs_close_companions(struct ibv_context *context, bool idle_only);
void verbs_unlist_companion(struct ibv_context *context);

#endif
