/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef PRESENCE_H
#define PRESENCE_H

#include <stdbool.h>
#include <sys/types.h>

#include <infiniband/verbs.h>

ino_t ucma_sysfs_ino(struct ibv_device *device);
bool ucma_surely_removed(struct ibv_device *device, ino_t sysfs_ino);

#endif
