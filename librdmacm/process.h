/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef PROCESS_H
#define PROCESS_H

#include <sys/types.h>

pid_t ucma_pid(void);

#endif
