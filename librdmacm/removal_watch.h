/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef REMOVAL_WATCH_H
#define REMOVAL_WATCH_H

#include <stdbool.h>

#include <infiniband/verbs.h>

/* Call these after opening a context and before closing it. */
void ucma_watch_opened(struct ibv_device *device);
void ucma_watch_closing(struct ibv_device *device);

/* Call these for each later use of the context, and for each QP of an id. */
void ucma_watch_device(struct ibv_device *device);
void ucma_watch_qp(struct ibv_qp *qp);

/* In cma.c: acts on removals. Returns true if it must be called again. */
bool ucma_check_devices(void);

#endif
