/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef REMOVAL_WATCH_H
#define REMOVAL_WATCH_H

#include <stdbool.h>
#include <sys/types.h>

#include <infiniband/verbs.h>

/* Call these for each use of an open context, and for each QP of an id. */
void ucma_watch_device(struct ibv_device *device);
void ucma_watch_qp(struct ibv_qp *qp);

/* sysfs_ino is the inode that device->dev_path had while it was there. */
bool ucma_surely_removed(struct ibv_device *device, ino_t sysfs_ino);

/* In cma.c: acts on removals, and returns whether any context is left open. */
bool ucma_check_devices(void);

#endif
