/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef INFINIBAND_MONITOR_H
#define INFINIBAND_MONITOR_H

#include <infiniband/verbs.h>

/*
 * A monitor for a library's own thread. It gives only REMOVED, with no name,
 * and never lists the devices, which would open files behind the program's back.
 */
struct ibv_device_monitor *verbs_create_removal_monitor(void);

#endif
