/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * An emulated EFA, the RDMA function of a Nitro card, for the kernel's own efa
 * driver. It keeps objects, moves no data and raises no events.
 */
#ifndef NITRO_H
#define NITRO_H

#define pr_fmt(format) "nitro: " format

#include <linux/seq_file.h>

#include "efa_common_defs.h"
#include "efa_admin_defs.h"
#include "efa_admin_cmds_defs.h"
#include "efa_regs_defs.h"

#include "bus.h"

/* BAR 0 has the registers, BAR 2 the send queues, and BAR 4 the doorbells. */
#define BAR_SIZE SZ_4M
#define DOORBELL_BAR 4
#define DOORBELLS (bar + DOORBELL_BAR / 2 * BAR_SIZE)

/* registers.c */
int firmware_start(void);
void firmware_stop(void);

/* commands.c; callers hold the lock of registers.c */

/* Fills in the answer after its header, and returns its status. */
u8 execute(const struct efa_admin_aq_entry *command, void *answer);
void objects_clear(void);
void objects_show(struct seq_file *file);

#endif
